"""Download and convert each modality's default network, two at a time."""

from concurrent.futures import ThreadPoolExecutor

from pipeline.settings import Features

if __name__ == "__main__":
    features = Features(modalities=("xclip", "speech", "whisper", "pretrained")).resolved()
    with ThreadPoolExecutor(2) as threads:
        text = threads.submit(features.xclip.embed_texts, ["a video"])
        list(threads.map(lambda modality: modality.prepared("cpu"), features.active.values()))
        text.result()
