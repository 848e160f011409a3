// A click on a card plays its clip in the page: from its preview if it has one, or else from the original.

const dialog = document.querySelector("#player");
const [video, caption, failure] = ["video", "a", ".caution"].map((selector) => dialog.querySelector(selector));

document.addEventListener("click", (event) => {
  const link = event.target.closest(".card > a");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  caption.href = link.href;
  const lines = [...link.parentElement.querySelectorAll("figcaption > *")];
  caption.textContent = lines.map((line) => line.textContent).join(" · ");
  failure.hidden = true;
  video.src = link.dataset.preview ?? link.href;
  dialog.showModal();
});

video.addEventListener("error", () => {
  failure.hidden = false;
});

// The event comes a moment late, when another clip may have been opened.
dialog.addEventListener("close", () => dialog.open || video.pause());
