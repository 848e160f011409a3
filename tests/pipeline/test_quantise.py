from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, Video, windows_of
from pipeline.settings import Features
from pipeline.stages.quantise import Quantised, quantise_video
from pipeline.storage.archive import write_arrays
from pipeline.storage.descriptors import writing_descriptors


def test_a_video_has_the_same_blocks_whether_or_not_it_was_cut_into_windows(tmp_path):
    features = Features(modalities=("mfcc",), mfcc={"words": 20, "gaussians": 3})
    descriptors, whole = np.random.default_rng(0).normal(size=(300, 39)), Clip("a", Path("a"), video=Video("a"))
    with writing_descriptors(source := tmp_path / "descriptors") as emit:
        emit(np.geomspace(0.01, 5.9, 300), descriptors)
    for name, (_, encoder) in features.blocks.items():
        write_arrays(tmp_path / name, encoder.fit(descriptors[::2], seed=0, threads=ThreadPoolExecutor(1)))

    def read(clips, wanted):
        rows, files = {clip.span: row for row, clip in enumerate(clips)}, []
        for name, (_, encoder) in features.blocks.items():
            files.append(tmp_path / f"{name}-{len(clips)}")
            quantise_video([(encoder, tmp_path / name, source, files[-1])], list(rows))
        return Quantised("", features, {}, {whole.video: rows}, {whole.video: files}).read([wanted]).matrix.toarray()

    windows = windows_of(whole, 6, 2)
    np.testing.assert_allclose(read(windows, whole), read([whole], whole), atol=1e-4)
    np.testing.assert_array_equal(read(windows, windows[0]), read(windows[:1], windows[0]))
