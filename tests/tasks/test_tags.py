"""Several tags per video, through each task."""

from itertools import product

import numpy as np
import pytest
from scipy.io import wavfile
from sklearn.metrics import average_precision_score, f1_score

import pipeline
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.formats.bow import write_bow
from pipeline.storage.text import write_csv
from pipeline.workflows.compare import compare
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.predict import predict
from pipeline.workflows.retrain import retrain
from tests.browser import visit
from tests.support import make_clip, read_json, read_rows, run_here
from tests.videos import tune

TAGS = ("beat", "siren", "trill")


@pytest.fixture
def tagged(sounds):
    """The tags of each file, which plays their sounds in turn. A buzz has no tag."""
    tags = {}
    for number, (_, *has) in enumerate(product(range(8), *[(0, 1)] * 3)):
        kinds, path = np.flatnonzero(has).tolist(), sounds.root / f"{number}.wav"
        parts = [tune(kind, number, sample_rate=16_000, seconds=0.5) for kind in kinds or [3]]
        wavfile.write(path, 16_000, (30_000 * np.hstack(parts)).astype("<i2"))
        tags[path] = [TAGS[kind] for kind in kinds]
    write_csv(
        sounds.root / "tags.csv", ("path", "tags"), [(p.name, ";".join(names) or "none") for p, names in tags.items()]
    )
    return tags


@pytest.mark.slow
def test_tags_are_evaluated_retrained_and_predicted(sounds, tagged):
    out = sounds.root / "out"
    flags = sounds.flags | {"collection": sounds.root / "tags.csv", "output_dir": out, "jobs": 1}
    assert "mean average precision" in sounds.run("Evaluate", **flags).stdout
    metrics, rows = read_json(out / "metrics.json"), read_rows(out / "predictions.csv")
    truth, given = ([[tag in row[column] for tag in TAGS] for row in rows] for column in ("tags", "predicted"))
    scores = [[float(row[f"p_{tag}"]) for tag in TAGS] for row in rows]
    assert metrics["micro_f1"] == pytest.approx(f1_score(truth, given, average="micro"))
    assert metrics["mean_average_precision"] == pytest.approx(average_precision_score(truth, scores), abs=1e-3)
    assert min(row[figure] for row in metrics["per_class"].values() for figure in ("f1", "average_precision")) > 0.8
    seen = visit(out / "report.html")
    assert (seen.faults, "Average precision" in seen.text) == ([], True)
    commonest = np.sum(truth, axis=0).max() / np.any(truth, axis=1).sum()
    assert f"{commonest:.1%}" in seen.text.partition("Commonest class")[2][:20]
    run_here(evaluate, **flags | {"collection": out / "bow.h5", "output_dir": sounds.root / "ready"})
    assert read_json(sounds.root / "ready/metrics.json")["classes"] == list(TAGS)

    registry = sounds.root / "tagged"
    assert "beats chance" in run_here(retrain, registry=registry, **flags).lines[0]
    run_here(predict, model=registry / "current.h5", export="folders", window=5, **flags)
    assert "tags" in read_rows(out / "spans.csv")[0]
    links = {(link.resolve(), link.parent.name) for link in out.glob("by-class/*/*")}
    right = {(path, tag) for path, tags in tagged.items() for tag in tags}
    assert len(links & right) > 0.75 * len(links | right)

    shuffled = np.random.default_rng(0).permutation([";".join(tags) or "none" for tags in tagged.values()])
    write_csv(flags["collection"], ("path", "tags"), zip(map(str, tagged), shuffled, strict=True))
    assert run_here(retrain, registry=registry, accept_loss=True, **flags).exit_status in (3, 5)


def test_lists_of_tags_work_from_python(sounds, tagged, kept_workers):
    paths, options = list(tagged), {"config": sounds.flags["config"], "workdir": sounds.flags["workdir"], "jobs": 1}
    classifier = pipeline.train(paths[8:], [*list(tagged.values())[8:-1], None], **options)
    classifier = pipeline.VideoClassifier(classifier.model, options["workdir"], 1, min_familiarity=0)
    given = classifier.predict_tags(paths[:8])
    assert sum(sorted(tags) == tagged[path] for path, tags in zip(paths, given, strict=False)) >= 7


def test_compare_needs_videos_with_one_tag(tmp_path):
    clips = [make_clip(str(n), "a;b", tags=("a", "b")) for n in range(8)]
    write_bow(tmp_path / "bow.h5", clips, [Blocks(np.eye(8), {"sift": 8})], ())
    with pytest.raises(PipelineError, match="too few videos with exactly one tag"):
        run_here(compare, collection=tmp_path / "bow.h5", workdir=tmp_path / "work")
