"""The one state that the server keeps, by the requests that the page makes."""

import json
from pathlib import Path

import av
import pytest

from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Span
from pipeline.errors import PipelineError
from pipeline.formats.label_file import Key, LabelFile
from pipeline.formats.label_history import Mark
from pipeline.pages.labelling.results import is_spans_table
from pipeline.storage.text import write_csv
from pipeline.workflows.events import events
from pipeline.workflows.predict import predict
from pipeline.workflows.retrain import retrain
from tests.labelling import VISITS, labelling, labelling_here, saved, target_of, truth_of
from tests.support import read_rows, run_here


def names(cards):
    return [card["name"] for card in cards]


def ranges(flags):
    return sorted((*entry.span, entry.label) for entry in saved(flags))


def again(page, listed, **query):
    """The same page of the same list, as it is now."""
    return page.cards(**query, list=listed["list"], page=listed["page"])


def test_confirming_in_a_second_tab_keeps_the_corrections_of_the_first(page):
    page.teach(9)
    first, second = (page.page("finds", name="zero") for _ in range(2))
    for card in first["cards"][:2]:
        page.give(card, ["one"])
    answers = [target_of(card) | {"seen": None, "names": ["zero"]} for card in second["cards"]]
    assert page.ask("labels", {"labels": answers})["receipt"]["kept"] == 2
    for tab in (first, second):
        labels = [card["label"] for card in again(page, tab, view="finds", name="zero")]
        assert labels == [["one"]] * 2 + [["zero"]] * (len(labels) - 2)


def test_no_clip_slips_past_while_labels_change_and_pages_stay_as_they_were(page):
    for card in page.cards("search", text="2_") + page.cards("search", text="0_")[:20]:
        page.give(card, ["zero"])
    wanted = set(names(page.all_cards("labelled", name="zero")))
    first = page.page("labelled", name="zero")
    for card in first["cards"][:5]:
        page.give(card, ["one"])
    second = page.page("labelled", name="zero", list=first["list"], page=1)
    assert sorted(names(first["cards"] + second["cards"])) == sorted(wanted)
    assert (second["before"], second["left"], second["total"]) == (24, 0, len(wanted))
    assert names(again(page, first, view="labelled", name="zero")) == names(first["cards"])


def test_a_removed_class_is_asked_about_and_comes_back_after_a_restart(tunes):
    with labelling_here(**tunes) as page:
        page.add("zero", "one")
        page.teach(6)
        before, count = saved(tunes), page.ask("state")["classes"][0]["labelled"]
        question = page.ask("classes", {"old": "zero"})["receipt"]["question"]
        assert (f"{count} labelled clip" in question, saved(tunes)) == (True, before)
        page.give(page.cards()[0], ["zero"])
        assert page.ask("classes", {"old": "zero", "agreed": question})["receipt"]["question"] not in ("", question)
        page.undo()
        page.edit("zero")
        assert "zero" not in {entry.label for entry in saved(tunes)}
    with labelling_here(**tunes) as page:
        undone = page.undo()
        assert undone["message"].startswith(f"Undid: Removed zero and its {count} label")
        assert (saved(tunes), [entry["name"] for entry in page.ask("state")["classes"]]) == (before, ["zero", "one"])
        page.ask("undo", {"step": undone["step"]})
        assert len(saved(tunes)) == len(before) - count
        assert page.fetch("undo", {"step": undone["step"]})[0] == 409


def test_a_skip_lasts_until_it_is_undone(page):
    listed = page.page()
    page.ask("skip", {"cards": [target_of(card) for card in listed["cards"][:3]]})
    skipped = set(names(listed["cards"][:3]))
    assert set(names(page.cards("skipped"))) == skipped
    assert skipped.isdisjoint(names(page.cards()))
    assert page.undo()["message"] == "Undid: Skipped 3 clips"
    assert names(page.cards()) == names(listed["cards"])


def test_classes_keep_their_keys_and_none_of_these_is_no_name(page):
    def slots():
        return {entry["name"]: entry["slot"] for entry in page.ask("state")["classes"]}

    page.add("two")
    page.teach(6)
    page.edit("zero", "TWO")
    assert slots() == {"one": 1, "two": 2}
    page.add("three")
    assert slots() == {"three": 0, "one": 1, "two": 2}
    assert page.fetch("classes", {"old": "one", "new": "none of these"})[0] == 409


def test_videos_are_found_by_name_class_folder_and_date(page):
    assert len(set(names(page.all_cards("search")))) == 90
    (card,) = page.cards("search", text="SOUTH 1_20260502_0801")
    assert (card["name"], card["time"]) == ("south/1_20260502_080101.wav", "2026-05-02 08:01:01")
    assert page.cards("search", text="VID_0123.avi") == []
    assert page.ask("pile")["folders"] == ["north", "south"]
    found = names(page.all_cards("search", folder="north", since="2026-05-02", until="2026-05-02"))
    assert (len(found), all(name.startswith("north") and "0502" in name for name in found)) == (15, True)
    page.teach(9)
    of_class = page.cards("labelled", name="one") + page.finds("one")
    assert sorted(names(page.all_cards("search", name="one"))) == sorted(names(of_class))


def test_the_advice_and_the_checks_of_the_rest_outlast_confirming_every_find(tunes):
    with labelling_here(**tunes) as page:
        assert page.ask("state")["advice"]["headline"] == "Add a class"
        page.add("zero", "one")
        page.teach(5)
        assert "Answer 5 more suggestions" in page.settled()["advice"]["reason"]
        page.teach(19)
        while finds := page.finds("zero") + page.finds("one"):
            for card in finds:
                page.give(card, truth_of(card))
        checks = page.cards("checks")
        assert (len(checks), {card["guess"] for card in checks}) == (12, {None})
        for card in checks:
            page.give(card, truth_of(card))
        state = page.settled()
        assert (state["advice"]["verdict"], state["checks"]["rest"]["checked"] >= 12) == ("stop", True)
    with labelling_here(**tunes) as page:
        assert page.settled()["advice"] == state["advice"]
        for card in page.all_cards("rest"):
            page.give(card, truth_of(card))
        state = page.settled()
        assert state["advice"]["reason"] == "Every clip is labelled."
        assert "other clips were missed" in state["figures"][-1][0]


def test_checks_count_only_while_the_classes_are_those_that_were_guessed_among(page, tunes):
    def checked():
        return sum(score["checked"] for score in page.ask("state")["checks"].values())

    page.teach(6)
    *checks, late = page.cards("checks")
    for card in checks:
        page.give(card, truth_of(card))
    page.ask("classes", {"old": "one", "new": "uno"})
    assert checked() == 11
    for change in (lambda: page.edit("zero", "uno"), lambda: page.edit("zero"), lambda: page.add("two")):
        change()
        assert checked() == 0
        page.undo()
        assert checked() == 11
    file = tunes["output_dir"] / "labels.csv"
    file.write_text(file.read_text().replace(".wav,,", ".wav,typed,", 1))
    page.give(late, [])
    assert checked() == 0


def test_a_second_range_joins_the_first_and_a_corrected_end_moves_it(tapes):
    with labelling_here(**tapes) as page:
        page.add("a", "b")
        listed = page.page("search", text="short")

        def shown():
            return again(page, listed, view="search", text="short")

        page.give(listed["cards"][0], ["a"], (1, 3))
        page.give(shown()[1], ["a"], (6, 9))
        assert ranges(tapes) == [(1, 3, "a"), (6, 9, "a")]
        assert page.give(shown()[2], ["a"], (6, 7))["message"] == "Moved the range of a to 0:06–0:07 of short.avi"
        page.give(shown()[1], ["b"], (2.5, 3))
        assert ranges(tapes) == [(1, 3, "a"), (2.5, 3, "b"), (6, 7, "a")]
        assert page.give(listed["cards"][0], ["b"], (6, 7))["kept"] == 1
        page.undo()
        page.undo()
        assert [card["span"] for card in shown()] == [None, [1, 3], [6, 9]]


@pytest.mark.slow
def test_an_export_ends_with_its_marked_range_and_tells_when_it_is_out_of_date(tapes):
    with labelling(**tapes) as page:
        page.add("a")
        short, _ = page.cards("search")
        page.give(short, ["a"], (2, 4.5))
        assert short["name"] in names(page.finds("a"))
        assert page.export("clips", "folders")["status"] == "done"
        (clip,) = tapes["output_dir"].glob("clips/a/short*")
        with av.open(clip) as container:
            assert container.duration / av.time_base == pytest.approx(2.5, abs=0.05)
        page.give(short, [], (8, 10))
        export = page.ask("state")["export"]
        chosen = {kind["kind"] for kind in export["kinds"] if kind["chosen"]}
        assert (export["status"], chosen) == ("outdated", {"clips", "folders"})

        (link := tapes["output_dir"] / "by-class/a/short.avi").parent.with_name("mine").mkdir()
        moved = link.rename(link.parent.with_name("mine") / link.name)
        assert (page.export("folders")["status"], moved.exists(), link.exists()) == ("done", True, True)


@pytest.mark.slow
def test_a_cameras_day_is_one_timeline_and_its_subjects_are_tracked(camera):
    with labelling_here(**camera) as page:
        page.add("fox")
        first, _, next_day, quiet = page.cards("search")
        assert page.fetch(f"thumbnail/{quiet['id']}")[0] == 200
        page.give(first, ["fox"], (5.5, 8.5))
        page.settled()
        day = page.ask("timeline", id=first["id"], day=True)
        starts = pytest.approx([8 * 3600 + began + start for began in (0, 600) for start in VISITS], abs=0.6)
        assert [card["at"] for card in day["cards"]] == starts
        assert [start for start, _ in day["activity"]] == starts
        assert [card["label"] for card in day["cards"]] == [["fox"], *[None] * 5]
        assert (day["day"], day["earlier"], day["later"]) == ("2026-05-01", None, next_day["id"])
        assert len(page.ask("timeline", id=first["id"])["cards"]) == 3
        lefts = [left for _, left, *_ in page.ask(f"track/{first['id']}", start=5, end=9, aspect=16 / 9)["samples"]]
        assert (lefts == sorted(lefts), lefts[0] < 0.2, lefts[-1] > 0.6) == (True, True, True)


@pytest.mark.slow
def test_the_spans_of_events_are_offered_and_are_no_labels(camera, tmp_path):
    run_here(events, **camera | {"output_dir": tmp_path / "events"})
    with labelling(**camera | {"collection": tmp_path / "events/spans.csv"}) as page:
        cards = page.cards("results")
        assert (len(cards), saved(camera), page.ask("state")["classes"]) == (9, [], [])
        page.add("fox")
        page.give(cards[0], ["fox"])
        assert (len(page.cards("results")), ranges(camera)) == (8, [(*cards[0]["span"], "fox")])


@pytest.mark.slow
def test_corrections_of_predictions_become_labels_that_retrain_takes(tunes, sounds, tmp_path):
    run_here(predict, **tunes, model=sounds.model(1))
    table = tunes["output_dir"] / "predictions.csv"
    predicted = {row["path"]: row["predicted"] for row in read_rows(table)}
    with labelling(**tunes) as page:
        wrong, *cards = page.all_cards("results")
        assert {card["name"]: "".join(card["guess"]) for card in (wrong, *cards)} == predicted
        assert saved(tunes) == []
        page.give(wrong, other := next(card["guess"] for card in cards if card["guess"] not in (wrong["guess"], [])))
        page.ask("labels", {"labels": [target_of(card) | {"seen": None, "names": card["guess"]} for card in cards]})
    assert [entry.label for entry in saved(tunes) if entry.name.endswith(wrong["name"])] == other
    labels = {"collection": table.with_name("labels.csv"), "output_dir": tmp_path / "retrained"}
    run_here(retrain, **tunes | labels, registry=tmp_path / "registry")
    assert (tmp_path / "registry/current.h5").exists()
    with pytest.raises(PipelineError, match="--output-dir"):
        is_spans_table(table)


@pytest.mark.parametrize("span", [None, Span(1, 2)])
def test_a_new_copy_of_a_labelled_video_has_lost_no_label(tmp_path, span):
    video, file = Video("digest", tmp_path / "old.mp4", signature="0:1:0"), LabelFile(tmp_path / "labels.csv")
    copy, original = (Clip(name, tmp_path / name, video=video) for name in ("copy.mp4", "old.mp4"))
    file.follow([original], tmp_path)
    file.change({Key(str(original.path), span): Mark("cat")})
    file.follow([copy, original], tmp_path)
    file.add_missing([copy, original])
    assert not file.reverted()
    file.path.write_text("path,label\nold.mp4,\ncopy.mp4,\n")
    file.refresh()
    assert file.reverted()


@pytest.mark.slow
def test_links_that_were_moved_by_hand_stay_and_fail_no_export(tunes):
    with labelling(**tunes) as page:
        page.add("zero", "one")
        page.give(card := page.cards("search")[0], ["zero"])
        page.give(page.cards("search", text="/1_")[0], ["one"])
        page.export("folders")
        folder, name = tunes["output_dir"] / "by-class", Path(card["name"]).name
        other = min((folder / "one").iterdir())
        (folder / "zero" / name).rename(folder / "one" / name)
        other = other.rename(folder / other.name)
        page.give(card | {"label": ["zero"]}, ["one"])
        assert page.export("folders")["status"] == "done"
        assert list(folder.rglob(f"{Path(name).stem}*")) == [folder / "one" / name]
        assert other.exists()


def test_a_table_of_the_users_own_is_not_taken_for_results(tmp_path):
    write_csv(tmp_path / "spans.csv", ["path", "start", "end", "label", "confidence"], [("a.mp4", 0, 1, "x", 0.5)])
    assert not is_spans_table(tmp_path / "spans.csv")


def test_the_history_of_earlier_releases_still_gives_the_classes_and_what_was_lost(tunes):
    (out := tunes["output_dir"]).mkdir()
    video = min(tunes["collection"].parent.rglob("*.wav"))
    (out / ".labels.csv.classes.json").write_text('["unused", "cat"]')
    (out / ".labels.csv.history.jsonl").write_text(f"\n{json.dumps([[str(video), None], '', ['cat', '', 0], False])}")
    with labelling_here(**tunes) as page:
        state = page.ask("state")
        assert ([entry["name"] for entry in state["classes"]], state["last_step"]) == (["unused", "cat"], None)
        page.ask("undo", {"step": state["lost"][1]})
        assert [entry.label for entry in saved(tunes)] == ["cat"]
