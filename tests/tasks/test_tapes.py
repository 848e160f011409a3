"""From ranges of long videos to folders, clips and subtitles; and searching by example."""

import shutil
from itertools import chain

import av
import numpy as np
import pytest

import pipeline
from pipeline.formats.bow import read_bow
from pipeline.storage.files import digest_of
from pipeline.storage.text import write_csv
from pipeline.workflows import demo
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.predict import predict
from pipeline.workflows.retrain import retrain
from pipeline.workflows.search import _similarity
from pipeline.workflows.train import train
from tests.browser import chromium, visit
from tests.support import luigi, read_json, read_rows, run_here, watching
from tests.videos import encode, scene, tune

NAMES = ("../up", "<b>&-->", "=c")
CUES = """() => new Promise(done => {
    const element = document.querySelector("track");
    const read = cue => [cue.startTime, cue.endTime, cue.getCueAsHTML().textContent];
    element.onload = () => done([...element.track.cues].map(read));
    element.track.mode = "hidden";
})"""


def film(path, parts, seed):
    """`parts` are pairs of a kind and its seconds."""
    frames = chain(*(scene(kind, seed + n, seconds=seconds) for n, (kind, seconds) in enumerate(parts)))
    return encode(path, frames, np.hstack([tune(kind, seed + n, seconds=s) for n, (kind, s) in enumerate(parts)]))


def test_ranges_train_a_model_whose_spans_become_folders_clips_and_subtitles(project, kept_workers):
    film(project.root / "old.mp4", [(n % 3, 1.5) for n in range(9)], seed=0)
    rows = [("old.mp4", 1.5 * n, f"0:{1.5 * (n + 1):04.1f}", NAMES[n % 3]) for n in range(9)]
    write_csv(project.root / "ranges.csv", ("path", "start", "end", "label"), rows)
    (project.root / "settings.toml").write_text(
        "prediction.min_familiarity = 0\n" + project.flags["config"].read_text()
    )
    done = run_here(train, **project.flags | {"collection": project.root / "ranges.csv"})
    assert done.lines == ["Trained on 9 labelled clips of 3 classes, and 0 unlabelled"]

    tape, out = film(project.root / "new" / "tape.mp4", [(2, 2.5), (0, 4), (1, 3)], seed=50), project.root / "out"
    before, flags = (
        digest_of(tape),
        project.flags | {"collection": tape.parent, "model": project.model, "output_dir": out},
    )
    luigi("Predict", window=2, export="folders,clips,subtitles", **flags)
    spans, expected = read_rows(out / "spans.csv"), [(0, 2.5), (2.5, 6.5), (6.5, 9.5)]
    np.testing.assert_allclose([(float(row["start"]), float(row["end"])) for row in spans], expected, atol=0.15)
    assert [link.resolve() for link in out.glob("by-class/*/tape.mp4")] == [tape] * 3
    assert digest_of(tape) == before
    classifier = pipeline.VideoClassifier.load(project.model, workdir=flags["workdir"], min_familiarity=0)
    clips = sorted(out.glob("clips/*/*"), key=lambda clip: clip.name)
    assert (
        classifier.predict(clips)
        == [span.predicted for span in classifier.spans(tape, 2)]
        == [NAMES[k] for k in (2, 0, 1)]
    )
    for clip, (start, end) in zip(clips, expected, strict=True):
        with av.open(clip) as container:
            assert sum(1 for _ in container.decode(video=0)) / 24 == pytest.approx(end - start, abs=0.3)
    assert len(read_rows(out / "to_label.csv")) == 5

    with chromium() as browser, browser.new_page() as page:
        assert visit(out / "report.html", browser).faults == []
        page.route("**/*.vtt", lambda route: route.fulfill(path=out / "subtitles/tape.vtt"))
        page.route(
            "**/player",
            lambda route: route.fulfill(body='<video><track src="a.vtt"></video>', content_type="text/html"),
        )
        page.goto("http://localhost/player")
        cues = page.evaluate(CUES)
    assert cues == [[float(row["start"]), float(row["end"]), NAMES[k]] for row, k in zip(spans, (2, 0, 1), strict=True)]

    with watching(flags["workdir"]) as written:
        run_here(predict, **flags | {"collection": out / "spans.csv", "output_dir": project.root / "again"})
    assert not written["descriptors"]
    assert all(row["label"] == row["predicted"] for row in read_rows(project.root / "again/predictions.csv"))
    run_here(predict, **flags)
    assert ((out / "spans.csv").exists(), len(list(out.glob("clips/*/*")))) == (False, 3)


def test_one_recording_is_evaluated_and_retrained_on_without_its_test_ranges(sounds):
    def record(changed=()):
        parts = [tune(n % 3, n + 1000 * (n in changed), sample_rate=16_000, seconds=1) for n in range(60)]
        encode(sounds.root / "talk.wav", sound=np.hstack(parts), sound_codec="pcm_s16le", sample_rate=16_000)

    def evaluated():
        lines = run_here(evaluate, **flags).lines
        return lines, read_bow(sounds.root / "out/bow.h5"), pipeline.VideoClassifier.load(sounds.root / "out/model.h5")

    rows = [("talk.wav", n, n + 1, demo.CLASSES[n % 3], "test" if n >= 45 else "train") for n in range(60)]
    write_csv(sounds.root / "talk.csv", ("path", "start", "end", "label", "split"), rows)
    flags = sounds.flags | {"collection": sounds.root / "talk.csv", "output_dir": sounds.root / "out", "jobs": 1}
    record()
    lines, (collection, _), first = evaluated()
    assert "all labels are on one video" in lines[-1]
    assert read_json(sounds.root / "out/metrics.json")["accuracy"] == 1
    assert [(entry.span, entry.split) for entry in collection.entries[43:46]] == [
        ((43, 44), "train"),
        ((44, 45), ""),
        ((45, 46), "test"),
    ]
    record(changed=range(51, 60))
    np.testing.assert_equal(evaluated()[2].model.encoders, first.model.encoders)
    assert "promoted" in run_here(retrain, registry=sounds.root / "tape", **flags).lines[0]
    assert "Unchanged" in run_here(retrain, registry=sounds.root / "tape", **flags).lines[0]


def test_a_tape_is_never_shown_or_sorted_as_one_class(sounds):
    parts = [tune(kind, 500, sample_rate=16_000, seconds=seconds) for kind, seconds in ((0, 20), (1, 45))]
    tape = encode(sounds.root / "tape.wav", sound=np.hstack(parts), sound_codec="pcm_s16le", sample_rate=16_000)
    (sounds.root / "all.toml").write_text("prediction.min_familiarity = 0")
    out, flags = sounds.root / "out", {"config": sounds.root / "all.toml", "workdir": sounds.flags["workdir"]}
    done = run_here(predict, collection=tape, model=sounds.model(1), output_dir=out, export="folders", **flags)
    assert done.lines[:2] == ["Labelled 1 video(s)", "Spans in 1 video(s): bouncing 1, orbiting 1"]
    assert len(read_rows(out / "predictions.csv")) == 1
    assert sorted(folder.name for folder in (out / "by-class").iterdir()) == list(demo.CLASSES[:2])
    assert "0:00 to 0:" in (out / "report.html").read_text()
    assert all(float(row["end"]) - float(row["start"]) < 5 for row in read_rows(out / "to_label.csv"))


@pytest.mark.slow
def test_search_by_example_finds_videos_and_moments_and_decodes_once(project, kept_workers):
    flags = project.flags | {"output_dir": project.root / "out", "jobs": 1}
    example = shutil.copy(project.collection / "test/orbiting/4.mp4", project.root / "example.mp4")
    with watching(flags["workdir"]) as written:
        luigi("Search", like=example, **flags)
    rows = read_rows(project.root / "out/matches.csv")
    assert (len(rows), list(rows[0])) == (17, ["path", "start", "end", "score"])
    assert written["descriptors"] == 6  # the activity of the test videos, which training had no need of
    assert {row["path"].split("/")[1] for row in rows[:4]} == {"orbiting"}
    assert visit(project.root / "out/report.html").faults == []

    options = {"config": flags["config"], "workdir": flags["workdir"], "jobs": 1}
    with watching(flags["workdir"]) as written:
        matches = pipeline.search(project.collection, like=project.collection / "test/pulsing/4.mp4", **options)
    assert ({match.clip.label for match in matches[:4]}, written) == ({"pulsing"}, {})
    tape = film(project.root / "tape.mp4", [(0, 2), (1, 2), (2, 2)], seed=70)
    assert pipeline.search(tape, like=example, window=2, **options)[0].clip.span == (2, 4)


def test_a_clip_that_shares_no_block_with_the_example_is_no_match():
    np.testing.assert_array_equal(_similarity(np.array([[1.0, 0], [0.8, -0.6]]), np.array([0, 1.0])), [np.nan, -0.6])


def test_a_confident_window_is_among_the_spans(sounds):
    parts = [tune(kind, 500, sample_rate=16_000, seconds=seconds) for kind, seconds in ((0, 6), (1, 0.9), (0, 6))]
    tape = encode(sounds.root / "tape.wav", sound=np.hstack(parts), sound_codec="pcm_s16le", sample_rate=16_000)
    (config := sounds.root / "all.toml").write_text("prediction.min_familiarity = 0")
    out, flags = sounds.root / "out", {"config": config, "workdir": sounds.flags["workdir"], "jobs": 1}
    run_here(predict, collection=tape, model=sounds.model(1), output_dir=out, window=1, **flags)
    sure = {row["predicted"] for row in read_rows(out / "predictions.csv") if float(row["confidence"]) >= 0.9}
    assert sure == {row["label"] for row in read_rows(out / "spans.csv")} == set(demo.CLASSES[:2])
