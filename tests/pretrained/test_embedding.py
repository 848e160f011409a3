import numpy as np
import pytest

import pipeline
from tests.support import write_clip

pytestmark = pytest.mark.pretrained


def test_the_networks_embed_each_clip_alone(extra, tmp_path):
    videos = [write_clip(tmp_path / f"{seed}.mp4", kind, seed) for seed, kind in enumerate((0, 1, 0))]
    vectors = pipeline.embed(videos, workdir=tmp_path / "work", jobs=1).vectors
    np.testing.assert_allclose(pipeline.embed(videos[2:], workdir=tmp_path / "other", jobs=1), vectors[2:], atol=1e-6)
    assert vectors[0] @ vectors[1] < vectors[0] @ vectors[2] < vectors[0] @ vectors[0] == pytest.approx(1, abs=1e-5)
