"""Download and convert the networks of the `pretrained` and `speech` presets, two at a time."""

from concurrent.futures import ThreadPoolExecutor

from pipeline.settings import load_settings

if __name__ == "__main__":
    features, speech = load_settings("pretrained").resolved(), load_settings("speech").resolved().speech
    with ThreadPoolExecutor(2) as threads:
        text = threads.submit(features.xclip.embed_texts, ["a video"])
        list(threads.map(lambda modality: modality.prepared("cpu"), [speech, *reversed(features.active.values())]))
        text.result()
