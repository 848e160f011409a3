"""Opening a page in headless Chromium, as its reader would."""

import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

DESKTOP, PHONE = 1200, 375
# Playwright's own flags already turn off updates, sync and background networking.
_FLAGS = ["--disable-gpu", "--disable-quic"]
_BROKEN_IMAGES = """async () => {
    const images = [...document.images];
    await Promise.allSettled(images.map(image => image.decode()));
    return images.filter(image => !image.naturalWidth).map(image => image.outerHTML.slice(0, 120));
}"""


@dataclass(frozen=True)
class Visit:
    errors: list[str]  # from the console, where a request that the page's policy blocks shows too
    requests: list[str]  # for anything but the page itself
    broken_images: list[str]
    images: int
    text: str  # as shown, with every <details> open
    overflows: bool  # whether the page as a whole scrolls sideways on a phone

    @property
    def faults(self):
        return self.errors + self.requests + self.broken_images + ["wider than a phone"] * self.overflows


@contextmanager
def chromium():
    """A Playwright browser. Skips the test if there is no Chromium on PATH."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


@contextmanager
def opened(browser, server, view="", **viewport):
    """The labelling page. It must raise no error, and ask nothing of anyone else."""
    with browser.new_page(viewport={"width": 1280, "height": 800} | viewport) as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((server.address, "data:")) or faults.append(sent.url))
        page.goto(f"{server.address}#{view}")
        wait_for_idle(page)
        yield page
        assert faults == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def wait_for_idle(page):
    page.wait_for_selector("body.ready[data-idle=true]")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        wait_for_idle(page)


def click(page, selector, **options):
    page.locator(selector).first.click(**options)
    wait_for_idle(page)


@cache
def _phone_of(browser):
    """One window for all visits, since opening one costs more than most pages."""
    return browser.new_page(viewport={"width": PHONE, "height": 800}, offline=True)


def visit(path, browser=None):
    """What the page at `path` shows and does. Pass a `chromium()` to share its start-up between pages."""
    if browser is None:
        with chromium() as browser:
            return visit(path, browser)
    address, errors, requests = path.absolute().as_uri(), [], []
    listeners = {
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "pageerror": lambda error: errors.append(str(error)),
        "request": lambda request: request.url != address and requests.append(request.url),
    }
    page = _phone_of(browser)
    with ExitStack() as listening:
        listening.callback(page.goto, "about:blank")
        for event, listener in listeners.items():
            page.on(event, listener)
            listening.callback(page.remove_listener, event, listener)
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        return Visit(
            errors=errors,
            requests=requests,
            broken_images=page.evaluate(_BROKEN_IMAGES),
            images=page.locator("img").count(),
            text=page.inner_text("body"),
            overflows=page.evaluate("document.documentElement.scrollWidth > innerWidth"),
        )
