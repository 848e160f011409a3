"""`Evaluate --model`"""

from pathlib import Path

import pytest

import pipeline
from pipeline.errors import PipelineError
from pipeline.workflows import demo
from pipeline.workflows.evaluate import evaluate
from tests.commands import video_rtm
from tests.support import read_json, read_rows, run_here, watching, write_clip

FIXTURES = Path(__file__).parents[1] / "fixtures"


def score(project, *lines, **flags):
    """Of a manifest of the project's videos. Gives what was said, and the metrics."""
    manifest, out = project.collection / "chosen.csv", project.root / "scored"
    manifest.write_text("\n".join(lines))
    flags = project.flags | {"collection": manifest, "output_dir": out, "model": project.model} | flags
    outcome = run_here(evaluate, **flags)
    return "\n".join(outcome.lines + outcome.warnings), read_json(out / "metrics.json")


def test_a_model_scores_as_it_did_and_is_kept_with_the_other_results_in_its_folder(project, evaluated):
    with watching(project.flags["workdir"]) as written:  # by the model's settings, as none are given
        flags = "--model=results/model.h5", "--workdir=work", "--output-dir=results"
        said = video_rtm("evaluate", "videos", *flags, cwd=project.root).stdout
    assert written.keys().isdisjoint({"descriptors", "models", "baselines"})
    assert "Only the rows that the collection marks test" in said
    assert project.model.read_bytes() == evaluated.model.read_bytes()
    metrics, earlier = (read_json(project.results / name) for name in ("metrics.json", "metrics.evaluate.json"))
    assert all(metrics[key] == earlier[key] for key in ("accuracy", "n_test", "confusion"))
    assert read_rows(project.results / "predictions.csv") == read_rows(evaluated.results / "predictions.csv")
    report = (project.results / "report.html").read_text()
    assert "Most confident mistakes" in report and "Doubtful" not in report


def test_unknown_labels_and_unreadable_videos_are_left_out_and_ranges_are_scored(project):
    project.flags["config"].write_text("videos.max_unreadable = 0.5\nvideos.find_near_copies = false")
    said, metrics = score(
        project,
        "path,label,start,end",
        "test/bouncing/4.mp4,Bouncing,0,1.2",
        "test/orbiting/4.mp4,Bouncing,,",
        "test/pulsing/4.mp4,yawning,,",
        "test/pulsing/5.mp4,,,",
        "gone.mp4,pulsing,,",
    )
    assert (metrics["accuracy"], metrics["n_test"], metrics["unknown_labels"]) == (0.5, 2, {"yawning": 1})
    assert all(part in said for part in ("Every labelled video", "labels yawning (1)", "the file is missing"))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["path,label", "test/pulsing/4.mp4,cat"], "is labelled cat, but .* knows only bouncing, orbiting, pulsing"),
        (["path,label,split", "test/pulsing/4.mp4,pulsing,train", "test/pulsing/5.mp4,,test"], "no labelled .* test"),
        (["path,tags", "test/pulsing/4.mp4,pulsing;orbiting"], "several tags or none in row 2"),
    ],
)
def test_labels_that_the_model_cannot_be_scored_on_are_refused(project, lines, message):
    with pytest.raises(PipelineError, match=message):
        score(project, *lines)


def test_a_model_of_the_first_format_is_scored(project):
    write_clip(project.collection / "new.mp4", 3, seed=500)
    _, metrics = score(project, "path,label", f"new.mp4,{demo.CLASSES[3]}", model=FIXTURES / "format1/model.h5")
    assert (metrics["accuracy"], metrics["settings"]["mfcc"]["coefficients"]) == (1, 13)


def test_a_model_of_tags_ignores_those_that_it_does_not_know(sounds):
    paths = sorted(sounds.collection.glob("*/*.wav"))
    options = {"config": sounds.flags["config"], "workdir": sounds.flags["workdir"], "jobs": 1}
    model = pipeline.train(paths, [[path.parent.name] for path in paths], **options)
    metrics = pipeline.evaluate(paths[:2], [["bouncing", "cat"], ["cat"]], model=model, **options).metrics
    assert (metrics["n_test"], metrics["unknown_labels"]) == (2, {"cat": 2})
    assert metrics["per_class"]["bouncing"]["precision"] == 0.5
