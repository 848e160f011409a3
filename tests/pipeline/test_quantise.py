from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipeline.collection.clips import Video
from pipeline.collection.entries import ALL_TIME, Span
from pipeline.settings import Features
from pipeline.stages import quantise
from pipeline.stages.quantise import Quantised, Recipe, quantise_video
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import entry_in
from pipeline.storage.descriptors import writing_descriptors
from tests.support import make_clip


def test_each_span_gets_the_blocks_of_its_own_descriptors_however_spans_overlap(tmp_path):
    features = Features(modalities=("mfcc",), mfcc={"words": 20, "gaussians": 3})
    times, descriptors = np.geomspace(0.01, 5.9, 300), np.random.default_rng(0).normal(size=(300, 39))
    with writing_descriptors(entry_in(tmp_path, "video")) as emit:
        emit(times, descriptors)
    spans = [ALL_TIME, Span(0, 2), Span(1, 3), Span(1.5, 1.75), Span(4, 6), Span(7, 8)]
    for _, encoder in features.blocks.values():
        write_arrays(
            tmp_path / "fitted", fitted := encoder.fit(descriptors[::2], seed=0, threads=ThreadPoolExecutor(1))
        )
        recipe = Recipe(encoder, tmp_path / "fitted", tmp_path, tmp_path / "blocks")
        quantise_video([recipe], "video", spans)
        entries, blocks = read_arrays(recipe.target("video", spans))["entries"], np.zeros((len(spans), encoder.width))
        blocks[entries["row"], entries["column"]] = entries["value"]
        parts = [descriptors[(start <= times) & (times < end)] for start, end in spans]
        np.testing.assert_allclose(blocks, [encoder.load(fitted)([part][: len(part)]) for part in parts], atol=1e-4)


def test_ranges_that_alternate_between_videos_cost_one_reading_of_each(tmp_path, monkeypatch):
    encoder = Features(modalities=("mfcc",), mfcc={"words": 20}).blocks["mfcc"].encoder
    recipe, spans = Recipe(encoder, tmp_path, tmp_path, tmp_path / "blocks"), tuple(Span(n, n + 1) for n in range(5))
    for column, name in enumerate("abc"):
        entries = np.array([(row, column, row + 1) for row in range(5)], quantise._ENTRY)
        write_arrays(recipe.target(name, spans), {"entries": entries})
    files = []
    monkeypatch.setattr(quantise, "read_arrays", lambda file: files.append(file) or read_arrays(file))
    rows = Quantised("", None, {"mfcc": recipe}, dict.fromkeys(map(Video, "abc"), spans))
    blocks = rows.read([make_clip(name, span=span) for span in spans for name in "abc"])
    np.testing.assert_array_equal(blocks.matrix[:, :3], np.vstack([np.eye(3) * (row + 1) for row in range(5)]))
    assert len(files) == 3
