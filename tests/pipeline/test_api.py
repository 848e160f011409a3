"""Training, evaluating and predicting without Luigi."""

import subprocess
import sys
from multiprocessing import active_children

import numpy as np
import pytest

import pipeline
from pipeline import PipelineError, PipelineWarning, VideoClassifier
from pipeline.execution.keeping import stop_idle_workers
from pipeline.workflows.events import events
from pipeline.workflows.predict import predict
from tests.cameras import crossing, record
from tests.sounds import SETTINGS
from tests.support import read_json, read_rows, run_here, wait_until


@pytest.fixture
def options(sounds):
    return {"config": sounds.flags["config"], "workdir": sounds.flags["workdir"], "jobs": 1}


def test_evaluate_gives_the_results_of_the_task_and_scores_a_given_model(project):
    options = {"config": project.flags["config"], "workdir": project.flags["workdir"], "jobs": 1}
    evaluation = pipeline.evaluate(project.collection, **options)
    stored = read_json(project.results / "metrics.json")
    assert (evaluation.accuracy, evaluation.metrics["modalities"]) == (stored["accuracy"], stored["modalities"])
    answers = [(answer.clip.name, answer.predicted) for answer in evaluation.predictions]
    assert answers == [(row["path"], row["predicted"]) for row in read_rows(project.results / "predictions.csv")]
    assert evaluation.classifier.model.content == project.model.read_bytes()
    for model in project.model, evaluation.classifier:
        scored = pipeline.evaluate(project.collection, model=model, **options)
        np.testing.assert_allclose(scored.predictions.probabilities, evaluation.predictions.probabilities, atol=1e-6)


def test_a_list_trains_the_model_of_its_folder_and_a_saved_one_labels_a_folder(sounds, options):
    paths = sorted(sounds.collection.glob("*/*.wav"))
    classifier = pipeline.train(paths, [path.parent.name for path in paths], **options)
    assert classifier.model.content == pipeline.train(sounds.collection, **options).model.content
    classifier.save(sounds.root / "saved.h5")
    predictions = VideoClassifier.load(sounds.root / "saved.h5", workdir=options["workdir"]).label(sounds.collection)
    assert predictions.predicted == [path.parent.name for path in paths]


def test_one_bad_file_does_not_lose_a_batch(sounds, options):
    classifier = VideoClassifier.load(sounds.model(1), workdir=options["workdir"], jobs=1)
    good, bad = sounds.collection / "orbiting/12.wav", "~$gone.mp4"
    with pytest.warns(PipelineWarning, match=r"gone\.mp4: the file is missing"):
        assert classifier.predict([bad, good, good]) == [None, "orbiting", "orbiting"]
    with pytest.raises(PipelineError, match=r"gone\.mp4: the file is missing"):
        classifier.predict([bad])
    assert classifier.predict_proba([]).shape == (0, 3)


def test_calls_share_their_workers_until_those_are_idle_for_long(sounds, options, monkeypatch):
    def workers_after_predicting(name):
        assert classifier.predict([sounds.collection / name]) == [name.partition("/")[0]]
        return set(active_children()) - others

    stop_idle_workers()
    classifier = VideoClassifier.load(sounds.model(1), workdir=sounds.root / "empty", jobs=1)
    others = set(active_children())
    first = workers_after_predicting("orbiting/12.wav")
    assert len(first) == 1 and workers_after_predicting("orbiting/13.wav") == first
    monkeypatch.setattr("pipeline.execution.keeping._IDLE_SECONDS", 0)
    workers_after_predicting("orbiting/14.wav")
    wait_until(lambda: not first.intersection(active_children()))


@pytest.mark.slow
def test_a_program_whose_processes_keep_workers_ends_quietly(sounds):
    program = """
import multiprocessing, sys, pipeline
def show(number):
    classifier = pipeline.VideoClassifier.load(sys.argv[1], workdir="empty", jobs=1)
    print(*classifier.predict([f"{sys.argv[2]}/orbiting/{number}.wav"]), flush=True)
show(12)
multiprocessing.get_context("fork").Process(target=show, args=[13]).start()
"""
    words = [sys.executable, "-c", program, sounds.model(1), sounds.collection]
    done = subprocess.run(words, cwd=sounds.root, capture_output=True, text=True, timeout=120, check=True)
    assert done.stdout.split() == ["orbiting"] * 2
    assert "Traceback" not in done.stderr and "leaked" not in done.stderr


def test_a_list_marks_unlabelled_videos_in_any_usual_way(sounds, options):
    paths = sorted(sounds.collection.glob("*/*.wav"))
    labels = [f"{path.parent.name} " for path in paths[:24]] + [None, -1, np.nan, "", "Unlabelled", None] * 2
    assert pipeline.train(paths, labels, **options).classes == ["bouncing", "orbiting"]


def test_labels_must_match_the_list(options):
    with pytest.raises(PipelineError, match="2 videos but 1 labels"):
        pipeline.train(["a.mp4", "b.mp4"], ["cat"], **options)


def test_one_kind_of_modality_can_be_used_several_times(sounds, options):
    tables = '[slow]\nkind = "mfcc"\nwords = 9\nhop_seconds = 0.02\n[few]\nkind = "mfcc"\nwords = 5\n'
    options["config"].write_text(SETTINGS.replace('["mfcc"]', '["mfcc", "slow", "few"]') + tables)
    evaluation = pipeline.evaluate(sounds.collection, **options)
    assert list(evaluation.metrics["modalities"]) == [
        f"{name}{key}" for name in ("mfcc", "slow", "few") for key in ("", ".fisher")
    ]
    assert evaluation.classifier.model.classifier.modality_sizes[::2] == (40, 9, 5)
    again = evaluation.classifier.predict_proba([clip.path for clip in evaluation.predictions.clips])
    np.testing.assert_allclose(again, evaluation.predictions.probabilities)


def test_a_clips_vector_depends_on_no_other_clip(sounds, options, kept_workers):
    flags = {"model": sounds.model(1), "workdir": options["workdir"]}
    embedded = pipeline.embed(sounds.collection, **flags)
    vectors, labels = np.asarray(embedded), np.array([clip.label for clip in embedded.clips])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(pipeline.embed([embedded.clips[5].path], **flags), vectors[5:6], atol=1e-4)
    assert (labels[(vectors @ vectors.T - 2 * np.eye(36)).argmax(axis=1)] == labels).mean() > 0.9
    with pytest.raises(PipelineError, match="no network"):
        pipeline.embed(sounds.collection, **options)


@pytest.mark.slow
def test_recall_and_events_are_those_of_the_tasks(sounds, options, kept_workers):
    flags = {"workdir": options["workdir"], "output_dir": (out := sounds.root / "out")}
    sounds.add(3, range(40, 46))
    run_here(predict, collection=sounds.collection, model=sounds.model(1), recall=0.8, **flags)
    classifier = VideoClassifier.load(sounds.model(1), workdir=options["workdir"])
    flagged = classifier.label(sounds.collection, recall=0.8).predicted
    assert flagged == [row["predicted"] for row in read_rows(out / "predictions.csv")]
    assert flagged != classifier.label(sounds.collection).predicted
    video = record(sounds.root / "cam_20260501_080000.mp4", 0, 20, [crossing(8)])
    run_here(events, collection=video, **flags)
    (event,), (row,) = pipeline.events([video], workdir=options["workdir"]), read_rows(out / "spans.csv")
    assert event.clip.span.start == pytest.approx(float(row["start"]), abs=1e-3) and event.time.hour == 8
    assert event.box == tuple(float(row[name]) for name in event.box._fields)
