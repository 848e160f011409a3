"""Making a class of one of the pile's topics."""

import pytest
from playwright.sync_api import expect

from pipeline.workflows.overview import overview
from tests.browser import click, opened, press, wait_for_idle
from tests.labelling import labelling_here, saved, target_of
from tests.support import read_rows, run_here


@pytest.fixture
def sorted_in_three(tunes):
    with labelling_here(**tunes, topics=3) as page:
        yield page


def test_a_topic_becomes_a_class_in_one_step_that_spares_corrections(sorted_in_three, tunes, tmp_path):
    page = sorted_in_three
    cards, about = page.all_cards("topic", topic=2), page.page("topic", topic=2)
    run_here(overview, **tunes | {"output_dir": tmp_path / "overview"}, topics=3)
    reported = {row["path"] for row in read_rows(tmp_path / "overview/topics.csv") if row["topic"] == "2"}
    assert {card["name"] for card in cards} == reported
    assert about["typical"][0]["name"] == cards[-1]["name"]
    page.give(cards[0], [])
    page.ask("skip", {"cards": [target_of(cards[1])]})
    assert page.page("topic", topic=2)["unanswered"] == len(cards) - 2
    for refused in ({"topic": 2, "name": "a,b"}, {"topic": 4, "name": "a"}):
        assert page.fetch("topic", refused)[0] == 409
    page.ask("topic", {"topic": 2, "name": "whistle"})
    labels = {entry.path.name: entry.label for entry in saved(tunes)}
    expected = ["other", None] + ["whistle"] * (len(cards) - 2)
    assert [labels.get(card["name"].rpartition("/")[2]) for card in cards] == expected
    page.ask("topic", {"topic": 1, "name": "Whistle"})
    assert [each["name"] for each in page.ask("state")["classes"]] == ["whistle"]
    page.undo()
    page.undo()
    assert ([entry.label for entry in saved(tunes)], page.ask("state")["classes"]) == (["other"], [])


@pytest.mark.slow
def test_the_page_labels_the_chosen_topic(sorted_in_three, tunes, browser):
    size = sorted_in_three.page("topic")["topics"][1]["size"]
    with opened(browser, sorted_in_three) as tab:
        click(tab, "[data-view=topic]")
        tab.select_option("#topic select", "2")
        wait_for_idle(tab)
        skipped = tab.locator(".tile .file").first.inner_text()
        tab.locator(".tile").first.focus()
        press(tab, "s")
        expect(tab.locator("#topic button")).to_have_text(f"Label {size - 1} clips")
        tab.fill("#topic input", "whistle")
        press(tab, "Enter")
        expect(tab.locator("#topic button")).to_be_disabled()
    assert [entry.label for entry in saved(tunes)] == ["whistle"] * (size - 1)
    assert not any(entry.path.as_posix().endswith(skipped) for entry in saved(tunes))
