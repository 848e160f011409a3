"""Download and convert the networks of the `pretrained` preset, two at a time."""

from concurrent.futures import ThreadPoolExecutor

from pipeline.settings import load_settings

if __name__ == "__main__":
    features = load_settings("pretrained").resolved()
    with ThreadPoolExecutor(2) as threads:
        text = threads.submit(features.xclip.embed_texts, ["a video"])
        list(threads.map(lambda modality: modality.prepared("cpu"), reversed(features.active.values())))
        text.result()
