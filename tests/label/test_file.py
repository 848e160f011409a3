"""The manifest that the page keeps, and the labels in it."""

from pathlib import Path

import pytest

from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Entry, Span
from pipeline.collection.manifest import read_manifest
from pipeline.errors import PipelineError
from pipeline.formats.label_file import Key, LabelFile
from pipeline.formats.label_history import Mark
from pipeline.pages.labelling.figures import score_checks
from pipeline.pages.labelling.labels import Labels


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.csv"


def key(path, name, *span):
    return Key(str(path.parent / name), Span(*span) if span else None)


def said(path):
    return {(entry.path.name, *(entry.span or ())): entry.label for entry in read_manifest(path).entries}


def labels_in(path, *classes):
    labels = Labels(LabelFile(path))
    for name in classes:
        labels.add_class(name)
    return labels


def test_the_users_title_separator_columns_and_spelling_are_kept(path):
    path.write_text('Été 2020\nFile;my notes;Class\na.mp4;"one; =two";\nb.mp4;;chat\n', encoding="utf-16")
    labels = labels_in(path, "=dog")
    labels.file.add_missing([Entry(name, path.parent / name) for name in ("a.mp4", "c.mp4")])
    labels.give({key(path, "a.mp4"): ["=dog"], key(path, "c.mp4", 1, 2.5): []}, {})
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    assert lines[:4] == ["Été 2020", "File;my notes;Class;start;end", 'a.mp4;"one; =two";\\x3ddog;;', "b.mp4;;chat;;"]
    assert said(path) == {("a.mp4",): "=dog", ("b.mp4",): "chat", ("c.mp4",): "", ("c.mp4", 1, 2.5): "other"}


def test_two_writers_and_an_editor_lose_nothing_of_each_other(path):
    one, other = labels_in(path, "x"), labels_in(path)
    one.give({key(path, "a.mp4"): ["x"]}, {})
    other.give({key(path, "b.mp4"): ["x"]}, {})
    path.write_text(path.read_text() + "/c.mp4,y,x,0.5,y\n")
    one.give({key(path, "d.mp4", 0, 1): ["y"]}, {})
    assert said(path) == {("a.mp4",): "x", ("b.mp4",): "x", ("c.mp4",): "y", ("d.mp4", 0, 1): "y"}


def test_labels_that_an_older_copy_overwrote_can_be_put_back(path):
    labels = labels_in(path, "x")
    labels.give({key(path, "a.mp4"): ["x"]}, {})
    older = path.read_text()
    labels.give({key(path, "b.mp4"): ["x"]}, {})
    path.write_text(older + "c.mp4,x\n")
    labels.now()
    assert labels.lost[0] == 1
    labels.undo(labels.lost[1])
    assert said(path).keys() == {("a.mp4",), ("b.mp4",), ("c.mp4",)}


def test_a_file_that_cannot_be_read_is_never_written(path):
    labels = labels_in(path, "x")
    path.write_text(broken := "path,label,start,end\na.mp4,x,9,3\n")
    with pytest.raises(PipelineError, match="row 2"):
        labels.give({key(path, "b.mp4"): ["x"]}, {})
    assert path.read_text() == broken


def test_merging_removing_and_tags_keep_every_label_that_they_should(path):
    labels, (a, b, c) = labels_in(path, "cat", "kitten", "dog"), (key(path, name) for name in "abc")
    labels.give({a: ["cat"], b: ["kitten"], c: []}, {})
    before, merge = said(path), labels.rename_class("kitten", "CAT")
    assert (list(said(path).values()).count("cat"), labels.now().classes) == (2, ["cat", "dog"])
    labels.undo(merge)
    assert (said(path), labels_in(path).now().classes) == (before, ["cat", "kitten", "dog"])
    labels.allow_tags()
    labels.give({a: ["dog", "cat"]}, {})
    labels.rename_class("kitten", None)
    assert said(path) == {("a",): "cat;dog", ("b",): "", ("c",): "none"}


@pytest.mark.parametrize("name", ["", "a;b", "unlabelled", "Other", "CAT", "x" * 81])
def test_a_name_that_a_manifest_would_misread_is_refused(path, name):
    with pytest.raises(PipelineError):
        labels_in(path, "cat", name)


def test_a_range_that_loses_its_label_keeps_its_row_only_for_a_note(path):
    path.write_text("path,label,start,end,note\na.mp4,x,5,,blurred\nb.mp4,x,5,,\n")
    labels_in(path).rename_class("x", None)
    assert path.read_text().splitlines()[1:] == ["a.mp4,,5,,blurred"]


def test_undoing_leaves_what_was_changed_since(path):
    labels, a, b = labels_in(path), key(path, "a"), key(path, "b")
    first = labels.add_class("typo")
    for name in "xy":
        labels.add_class(name)
    both, one = labels.give({a: ["x"], b: ["x"]}, {}), labels.give({b: []}, {})
    labels.give({b: ["y"]}, {})
    with pytest.raises(PipelineError, match="elsewhere"):
        labels.undo(one)
    labels.undo(both)
    labels.undo(first)
    assert (said(path), labels.now().classes) == ({("a",): "", ("b",): "y"}, ["x", "y"])


def test_only_labels_that_are_still_missing_are_put_back_and_tags_as_tags(path):
    labels, (a, b, c) = labels_in(path, "x", "y"), (key(path, name) for name in "abc")
    labels.allow_tags()
    labels.give({a: ["x", "y"], b: [], c: ["x"]}, {})
    path.write_text("path,label\n")
    labels.give({c: ["y"]}, {})
    assert labels.lost[0] == 2
    labels.undo(labels.lost[1])
    assert (said(path), labels.lost) == ({("a",): "x;y", ("b",): "none", ("c",): "y"}, None)


def test_the_figures_are_of_the_latest_checks_after_a_restart_a_renaming_and_tags(path):
    labels, keys = labels_in(path, "x"), [key(path, f"{number}.mp4") for number in range(26)]
    labels.give(dict.fromkeys(keys[:1], ()), {keys[0]: []})
    labels.give(dict.fromkeys(keys[1:6], ()), {own: ["x"] for own in keys})
    labels.give({own: ["x"] for own in keys[6:]}, {own: ["x"] for own in keys})
    labels.rename_class("x", "y")
    labels.allow_tags()
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, *reversed(rows)]))
    scores = score_checks(labels_in(path).now())
    assert {kind: (own["right"], own["checked"]) for kind, own in scores.items()} == {"finds": (20, 20), "rest": (1, 1)}


def test_a_correction_that_an_older_copy_set_back_is_offered_until_it_is_put_back_or_accepted(path):
    labels, a, b = labels_in(path, "x", "y"), key(path, "a.mp4"), key(path, "b.mp4")
    labels.give({a: ["x"], b: ["x"]}, {})
    older = path.read_text()
    labels.give({a: ["y"], b: ["y"]}, {})
    path.write_text(older.replace("b.mp4,x", "b.mp4,typed"))
    labels.now()
    assert labels.lost[0] == labels_in(path).lost[0] == 1
    labels.undo(labels.lost[1])
    assert (said(path), labels.lost) == ({("a.mp4",): "y", ("b.mp4",): "typed"}, None)
    path.write_text(older)
    labels.accept_losses()
    assert (said(path), labels.lost, labels_in(path).lost) == ({("a.mp4",): "x", ("b.mp4",): "x"}, None, None)


def test_a_link_stays_a_link_a_private_file_private_and_a_read_only_one_as_it_is(path):
    (real := path.with_name("real.csv")).write_text("path,label\n")
    real.chmod(0o600)
    path.symlink_to(real)
    labels = labels_in(path, "x")
    labels.give({key(path, "a.mp4"): ["x"]}, {})
    assert (path.is_symlink(), real.stat().st_mode & 0o777, said(real)) == (True, 0o600, {("a.mp4",): "x"})
    real.chmod(0o400)
    for action in (lambda: labels.give({key(path, "b.mp4"): ["x"]}, {}), lambda: LabelFile(path)):
        with pytest.raises(PipelineError, match=r"real\.csv is read-only"):
            action()
    assert said(real) == {("a.mp4",): "x"}


@pytest.mark.parametrize(("name", "found"), [("pile", 4), ("another pile", 0)])
def test_the_first_format_opens_whole_and_follows_a_pile_that_has_moved(path, name, found):
    (Path(__file__).parents[1] / "fixtures/format3/labels.csv").copy(path)
    before, pile = list(LabelFile(path).marks.values()), path.parent / name
    assert before == [Mark("cat"), Mark("other", "cat", 1), Mark("=dog"), Mark("cat")]
    videos = [Video(f"{n:032}", pile / own, "1:2:3:4") for n, own in enumerate(("a.mp4", "b.mp4", "2019/é c.mp4"))]
    clips = [Clip(video.path.name, video.path, video=video) for video in videos]
    file = LabelFile(path)
    file.follow(clips, pile)
    file.add_missing(clips)
    marks = LabelFile(path).marks
    assert (list(marks.values()), sum(own.path.startswith(str(pile)) for own in marks)) == (before, found)
