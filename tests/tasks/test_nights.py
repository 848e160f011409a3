"""One output folder, night after night: nothing that a user was given is lost."""

import hashlib
import io
import random
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from pipeline.collection.manifest import read_manifest
from pipeline.formats.answers import read_runs
from pipeline.formats.label_file import Key, LabelFile
from pipeline.media.cutting import cut
from pipeline.pages.labelling.labels import Labels
from pipeline.pages.labelling.session import Session
from pipeline.storage.files import KEY_LENGTH, digest_of
from pipeline.storage.outputs import OutputFolder
from pipeline.workflows import demo, label
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.features import features
from pipeline.workflows.predict import predict
from pipeline.workflows.running import Options, list_videos, open_workspace
from pipeline.workflows.search import search
from pipeline.workflows.train import train
from tests.sounds import SETTINGS
from tests.support import read_rows, run_here, watching
from tests.videos import encode, scene

pytestmark = pytest.mark.slow


class Nights:
    def __init__(self, sounds):
        self.sounds = sounds
        self.inbox, self.out = sounds.root / "inbox", sounds.root / "out"
        self.inbox.mkdir()
        self.flags = sounds.flags | {"output_dir": self.out}
        sounds.flags["config"].write_text("prediction.min_familiarity = 0\n" + SETTINGS)

    def arrive(self, name, number):
        """One of the 36 sounds. Its class is `number // 12`."""
        return next(self.sounds.collection.glob(f"*/{number}.wav")).copy(self.inbox / name)

    def empty(self):
        for file in self.inbox.iterdir():
            file.unlink()

    def run(self, workflow, **flags):
        return run_here(workflow, **self.flags | flags)

    def predict(self, **flags):
        return self.run(predict, **{"collection": self.inbox, "model": self.sounds.model(1)} | flags)

    def rows(self, name="predictions.csv", column="predicted"):
        return [(row["path"], row[column]) for row in read_rows(self.out / name)]

    def clips(self):
        return Counter(map(digest_of, self.out.glob("clips/*/*")))

    def label(self, names, kinds=None):
        """As the page does: start, label videos of the inbox by their names, and perhaps export."""
        options = Options("Label", self.inbox, self.flags["workdir"], self.out, str(self.flags["config"]))
        workspace = open_workspace(options)
        file = LabelFile(label.labels_file(options))
        pile = label.open_pile(workspace, options, list_videos(workspace, self.inbox), file)
        labels = Labels(file)
        for name in set(names.values()) - set(labels.now().classes):
            labels.add_class(name)
        labels.give({Key(str(self.inbox / video), None): [name] for video, name in names.items()}, {})
        if kinds is None:
            return labels
        return label._export(workspace, options, Session(workspace, pile, labels), kinds)

    def labels(self):
        return sorted(entry.label for entry in read_manifest(self.out / "labels.csv").entries if entry.label)


@pytest.fixture
def nights(sounds, kept_workers):
    return Nights(sounds)


def test_exports_outlive_their_originals_and_every_later_run(nights):
    nights.arrive("a.wav", 0)
    nights.predict(export="clips,subtitles,folders")
    first = nights.clips()
    nights.empty()
    nights.predict(export="clips,subtitles")
    nights.arrive("a.wav", 1)  # the camera counts from the start again
    nights.predict()
    assert (nights.clips(), first.total()) == (first, 1)
    for _ in range(2):
        (nights.out / "report.html").unlink()
        nights.predict(export="clips,subtitles")
        assert (nights.clips() > first, nights.clips().total()) == (True, 2)
    nights.arrive("a.wav", 12)
    nights.predict(export="folders")
    assert [link.parent.name for link in nights.out.glob("by-class/*/*")] == ["orbiting"]


def test_appending_keeps_earlier_rows_and_judges_each_video_once(nights):
    nights.arrive("a.wav", 0)
    nights.predict()
    nights.arrive("b.wav", 12)
    nights.sounds.run("Predict", collection=nights.inbox, model=nights.sounds.model(1), append=True, export="clips")
    assert (nights.rows(), nights.clips().total()) == ([("a.wav", "bouncing"), ("b.wav", "orbiting")], 2)

    nights.empty()
    shutil.rmtree(nights.sounds.collection / "orbiting")
    nights.arrive("renamed.wav", 0)
    nights.arrive("b.wav", 24)
    nights.run(train)
    shutil.rmtree(nights.flags["workdir"])
    with watching(nights.flags["workdir"]) as written:
        nights.predict(append=True, export="clips", model=nights.out / "model.h5")
    rows = [("a.wav", "bouncing"), ("b.wav", "orbiting"), ("b.wav", "pulsing")]
    assert (nights.rows(), nights.clips().total(), written["summaries"]) == (rows, 3, 1)
    assert [bool(cell) for _, cell in nights.rows(column="p_orbiting")] == [True, True, False]
    assert "3 videos · 3 classes" in (nights.out / "report.html").read_text()

    nights.empty()
    assert "--append lists them again" in nights.predict().lines[1]
    nights.predict(append=True)
    assert nights.rows() == rows


def test_an_appended_report_shows_videos_that_are_gone_by_their_spans(nights, evaluated):
    encode(nights.inbox / "a.mp4", scene(seconds=2))
    nights.predict(append=True, window=1, model=evaluated.model)
    tables = nights.rows(), nights.rows("spans.csv", "label")
    nights.empty()
    shutil.rmtree(nights.flags["workdir"])
    nights.predict(append=True)
    assert (nights.rows(), nights.rows("spans.csv", "label"), len(tables[0])) == (*tables, 2)
    assert "data:image/jpeg" in (nights.out / "report.html").read_text()


def test_a_file_that_is_still_being_copied_costs_no_other_its_answer_and_gets_one_row(nights):
    whole = nights.arrive("d.wav", 24).read_bytes()
    for number, name in enumerate(("a.wav", "b.wav", "c.wav")):
        nights.arrive(name, number)
    (nights.inbox / "d.wav").write_bytes(whole[:10])
    nights.sounds.run("Predict", collection=nights.inbox, model=nights.sounds.model(1), append=True, status=8)
    assert nights.predict(append=True).exit_status == 8
    assert (len(nights.rows()), [name for name, _ in nights.rows("skipped.csv", "reason")]) == (3, ["d.wav"])
    found = nights.run(search, collection=nights.inbox, like=nights.inbox / "a.wav", output_dir=nights.out / "found")
    assert (found.exit_status, found.lines[0][:8]) == (8, "Ranked 2")
    for content in (whole[:12_000], whole[:14_000].ljust(len(whole), b"\0"), whole):
        (nights.inbox / "d.wav").write_bytes(content)
        assert nights.predict(append=True, export="clips").exit_status == 0
        assert (nights.rows()[3:], nights.clips().total()) == ([("d.wav", "pulsing")], 4)
    assert nights.rows("skipped.csv", "reason") == []


def test_a_run_without_the_flag_keeps_what_was_appended_while_it_waited(nights, monkeypatch):
    publish = OutputFolder.publish

    def after_an_append(*arguments):
        monkeypatch.undo()
        nights.predict(collection=nights.sounds.collection / "orbiting/12.wav", append=True)
        return publish(*arguments)

    nights.arrive("a.wav", 0)
    monkeypatch.setattr(OutputFolder, "publish", after_an_append)
    nights.predict()
    nights.predict(append=True)
    assert nights.rows() == [("12.wav", "orbiting"), ("a.wav", "bouncing")]


def test_a_run_without_the_flag_keeps_the_appended_rows_and_clips_of_other_ranges(nights):
    nights.arrive("a.wav", 0)
    for times, append in (("0,0.3", True), ("0.3,0.6", True), ("0.1,0.5", False), ("0,0.3", False), ("0,0.3", True)):
        (manifest := nights.inbox / "ranges.csv").write_text(f"path,start,end\na.wav,{times}")
        nights.predict(collection=manifest, append=append, export="clips")
    assert (sorted(start for _, start in nights.rows(column="start")), nights.clips().total()) == (
        ["0.0", "0.1", "0.3"],
        3,
    )


def test_appended_links_and_spans_follow_videos_that_swap_their_names(nights):
    for names in ("a.wav", "b.wav"), ("b.wav", "a.wav"), ("a.wav", "b.wav"), ("b.wav", "a.wav"):
        sounds = [digest_of(nights.arrive(name, number)) for name, number in zip(names, (0, 12), strict=True)]
        nights.predict(append=True, export="folders", window=1)
        assert list(map(digest_of, sorted(nights.out.glob("by-class/*/*")))) == sounds
    nights.predict(collection=nights.out / "spans.csv", output_dir=nights.out / "again")
    assert nights.rows("again/predictions.csv", "label") == nights.rows("again/predictions.csv")


def test_the_default_folder_is_found_again_after_a_move(tmp_path, monkeypatch):
    names = set()
    for home in tmp_path / "here", tmp_path / "there":
        home.mkdir()
        monkeypatch.chdir(home)
        names.add(Options("Label", home / "pile").results_folder.relative_to(home))
    assert len(names) == 1


def test_a_row_that_was_copied_and_given_another_path_is_named_and_left_as_typed(nights):
    for number in (0, 12):
        nights.arrive(f"{number}.wav", number)
    nights.label({"0.wav": "x", "12.wav": "y"})
    nights.arrive("new.wav", 1)
    text = (file := nights.out / "labels.csv").read_text()
    file.write_text(text + (row := text.splitlines()[1].replace("0.wav", "new.wav")))
    assert "left out, as their videos are gone or changed: row 4" in nights.run(train, collection=file).warnings[0]
    nights.label({})
    assert row in file.read_text()


def test_no_task_takes_the_place_of_a_trained_model(nights):
    nights.run(evaluate)
    scored = digest_of(nights.out / "model.h5")
    nights.run(train)
    trained = digest_of(nights.out / "model.h5")
    assert digest_of(nights.out / "model.evaluate.h5") == scored
    assert f"{nights.out}/model.evaluate.h5" in nights.sounds.run("Evaluate").stdout
    for number in (0, 1, 12, 13):
        nights.arrive(f"{number}.wav", number)
    export = nights.label({"0.wav": "x", "12.wav": "y"}, ["folders"])
    assert "Predict takes model.label.h5" in export["lines"][1]
    assert digest_of(nights.out / "model.h5") == trained


def test_labels_follow_their_videos_and_pass_to_no_other(nights):
    for number in (0, 1, 2, 12, 13, 14):
        nights.arrive(f"{number}.wav", number)
    nights.label({f"{number}.wav": demo.CLASSES[number // 12] for number in (0, 1, 2, 12, 13, 14)})
    (home := nights.sounds.root / "moved").mkdir()
    nights.inbox, nights.out = nights.inbox.move_into(home), nights.out.move_into(home)
    (nights.inbox / "kept").mkdir()
    (nights.inbox / "0.wav").rename(nights.inbox / "kept/first.wav")
    (nights.inbox / "12.wav").rename(nights.inbox / "0.wav")
    (nights.inbox / "13.wav").unlink()
    nights.arrive("1.wav", 24)
    for _ in ("before Label has seen it", "after"):
        done = nights.run(train, collection=nights.out / "labels.csv", output_dir=home / "trained")
        assert done.lines == ["Trained on 4 labelled videos of 2 classes, and 1 unlabelled"]
        assert "2 label(s) are left out" in done.warnings[0]
        marks = nights.label({}).now().marks
        assert {Path(key.path).name: mark.label for key, mark in marks.items() if key.path.endswith("wav")} == {
            **dict.fromkeys(("first.wav", "2.wav"), "bouncing"),
            **dict.fromkeys(("0.wav", "13.wav", "14.wav"), "orbiting"),
        }
    nights.arrive("back.wav", 1)
    assert nights.label({}).now().mark(Key(str(nights.inbox / "back.wav"), None)).label == "bouncing"


def test_an_older_copy_is_noticed_by_training_and_by_the_next_start_of_the_page(nights):
    for number in (0, 1, 12):
        nights.arrive(f"{number}.wav", number)
    nights.label({"0.wav": "x", "1.wav": "y", "12.wav": "y"})
    older = (nights.out / "labels.csv").read_bytes()
    nights.label({"1.wav": "x"})
    (nights.out / "labels.csv").write_bytes(older)
    (warning,) = nights.run(train, collection=nights.out / "labels.csv").warnings
    assert "1 label(s) are back to what they were" in warning
    labels = nights.label({})
    labels.undo(labels.lost[1])
    assert (nights.labels(), nights.label({}).lost) == (["x", "x", "y"], None)


def test_a_sorted_table_of_tags_can_be_trained_on(nights):
    for number in (0, 1, 12, 13):
        nights.arrive(f"{number}.wav", number)
    labels = nights.label({"0.wav": "x", "12.wav": "y"})
    labels.allow_tags()
    labels.give({Key(str(nights.inbox / "1.wav"), None): ["x", "y"], Key(str(nights.inbox / "13.wav"), None): []}, {})
    nights.label({}, [])
    assert (str(nights.inbox / "13.wav"), "none") in nights.rows("sorted.csv", "tags")
    done = nights.run(train, collection=nights.out / "sorted.csv", output_dir=nights.out / "again")
    assert "of 2 tags" in done.lines[0]


def test_one_class_and_other_give_the_same_model_once_they_are_tags(nights):
    for number in (0, 1, 12, 13):
        nights.arrive(f"{number}.wav", number)
    labels, models = nights.label({"0.wav": "x", "1.wav": "x"}), set()
    labels.give({Key(str(nights.inbox / name), None): [] for name in ("12.wav", "13.wav")}, {})
    for _ in range(2):
        nights.run(train, collection=nights.out / "labels.csv")
        models.add(digest_of(nights.out / "model.h5"))
        labels.allow_tags()
    assert len(models) == 1


class Killed(BaseException):
    pass


def clip_digest(sound):
    cut(sound, 0, 0.6, clip := io.BytesIO())
    return hashlib.sha256(clip.getvalue()).hexdigest()[:KEY_LENGTH]


def change_inbox(nights, rng, unused):
    name, files = f"{rng.randrange(5)}.wav", sorted(nights.inbox.iterdir())
    match rng.choice(["arrive", "arrive", "arrive", "rename", "delete"]):
        case "arrive" if unused:
            nights.arrive(name, unused.pop(rng.randrange(len(unused))))
        case "rename" if files:
            rng.choice(files).rename(nights.inbox / name)
        case "delete" if files:
            rng.choice(files).unlink()


@pytest.mark.parametrize("seed", range(2))
def test_no_sequence_of_tasks_changes_and_kills_loses_a_clip_a_model_a_row_or_a_label(nights, monkeypatch, seed):
    def dying(source, target):
        nonlocal renames_left
        renames_left -= Path(target).is_relative_to(nights.out)
        if renames_left == 0:
            raise Killed
        return rename(source, target)

    rng, unused, rename = random.Random(seed), list(range(36)), Path.replace
    renames_left, trained, given, rows, appended, exported = -1, None, {}, Counter(), set(), set()
    monkeypatch.setattr(Path, "replace", dying)
    for _ in range(20):
        for _ in range(rng.randrange(3)):
            change_inbox(nights, rng, unused)
        before, present = nights.clips(), {file.name: clip_digest(file) for file in sorted(nights.inbox.iterdir())}
        task = rng.choice(["append"] * 4 + ["predict"] * 2 + ["label"] * 2 + [train, evaluate, features])
        kinds = rng.choice([[], ["clips"], ["clips"], ["folders"], ["clips", "folders", "subtitles"]])
        renames_left = -1 if task == "label" else rng.choice([-1, -1, rng.randint(1, 9)])
        with suppress(Killed):
            if callable(task):
                nights.run(task)
                trained = digest_of(nights.out / "model.h5") if task is train else trained
            elif task != "label":
                nights.predict(append=task == "append", export=",".join(kinds))
                exported.update(present.values() if "clips" in kinds else ())
            elif present:
                name = rng.choice(list(present))
                given[present[name]] = f"class {present[name]}"
                nights.label({name: given[present[name]]}, kinds)
            if task == "append":
                appended.update(present.values())
                now = Counter(tuple(row.values())[1:] for row in read_rows(nights.out / "predictions.csv"))
                judged = {answer.clip.video for run in read_runs(nights.out) for answer in run.judged}
                assert len(appended) <= now.total() == len(judged)
                assert rows <= now
                rows = now
        # The page may no longer find a video that it has found before.
        judged = set(present.values() if task == "label" and "clips" in kinds else ())
        assert (before.keys() - judged) | exported <= nights.clips().keys()
        assert trained is None or trained == digest_of(nights.out / "model.h5")
        assert not given or nights.labels() == sorted(given.values())
