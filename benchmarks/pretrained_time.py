"""The CPU time of each pretrained network, beside a plain float32 `transformers` loop on the same input.

    python -m benchmarks.pretrained_time ucf10/labels.csv

It takes every tenth video. Neither side's time includes decoding or loading. Exits 1 above half of the loops' time.
"""

import sys
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import plain_networks
from benchmarks.measuring import print_table
from pipeline.collection.reading import read_collection
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.modalities.pretrained import image, whisper, xclip
from pipeline.settings import Features

NETWORKS = "pretrained", "xclip", "whisper"


def main(manifest):
    features, ours, theirs = Features(modalities=NETWORKS).resolved(), Counter(), Counter()
    stills = plain_networks.image_network(features.pretrained.weights)
    spans, _ = plain_networks.video_and_text_networks(features.xclip.weights)
    sounds = plain_networks.sound_network(features.whisper.weights, features.whisper.layers)
    held = []

    def timed(owner, method, name, plain):
        """Each call of ours is followed by the plain one, so that both meet the same load on the machine."""
        original = getattr(owner, method)

        def both(self, *arguments):
            start = time.process_time()
            result = original(self, *arguments)
            middle = time.process_time()
            plain(arguments[-1])
            ours[name] += middle - start
            theirs[name] += time.process_time() - middle
            return result

        return patch.object(owner, method, both)

    with (
        timed(image.Pretrained, "embed", "pretrained", held.append),
        timed(xclip.XClip, "embed", "xclip", lambda seen: spans([seen[i * len(seen) // 8] for i in range(8)])),
        timed(whisper._WhisperListener, "describe", "whisper", sounds),
    ):
        entries = read_collection(manifest, find_videos=set).entries[::10]
        for number, entry in enumerate([entries[-1], *entries]):
            with open_media(entry.path) as media:
                decode(media, [modality.consumer(lambda *_: None) for modality in features.active.values()])
            start = time.process_time()
            stills(np.stack(held))  # a video's frames as one batch
            theirs["pretrained"] += time.process_time() - start
            held.clear()
            if number == 0:  # it loaded the networks
                ours.clear(), theirs.clear()
    rows = [(name, theirs[name], ours[name]) for name in sorted(ours)] + [("All", theirs.total(), ours.total())]
    print_table(("CPU seconds", "Plain loop", "Ours", "Share"), [(*row, f"{row[2] / row[1]:.2f}") for row in rows])
    return ours.total() > theirs.total() / 2


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
