"""What keys and clicks do on the page, where a label could be lost or go to the wrong clip."""

import re

import pytest
from playwright.sync_api import expect

from pipeline.workflows.events import events
from tests.browser import click, opened, press, wait_for_idle
from tests.labelling import labelling, labelling_here, saved
from tests.support import run_here

pytestmark = pytest.mark.slow
AT_ONCE = """keys => [...keys].forEach(key =>
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true})))"""
STOP_POLLING = "() => { for (let id = setTimeout(() => {}); id; id--) clearTimeout(id); setTimeout = () => {}; }"
FINDS = "view=finds&name=zero"
expect.set_options(timeout=60_000)


def labels(flags):
    return sorted(entry.label for entry in saved(flags))


def ranges(flags):
    return sorted((round(entry.span.start, 1), round(entry.span.end, 1), entry.label) for entry in saved(flags))


def shown(tab):
    return tab.locator(".tile .file").all_inner_texts()


def pause_at(tab, seconds):
    tab.wait_for_function("() => document.querySelector('video').readyState > 2")
    tab.locator("video").evaluate("(video, time) => { video.pause(); video.currentTime = time; }", seconds)


def test_two_tabs_show_one_state_and_commands_for_many_spare_corrections(page, tunes, browser):
    page.teach(9)
    with opened(browser, page, FINDS) as first, opened(browser, page, FINDS) as second:
        second.evaluate(STOP_POLLING)
        press(first, "2", "2")
        press(second, "c")
        expect(second.locator("#alert")).to_contain_text("2 clips were labelled elsewhere")
        for tab in (first, second):
            expect(tab.locator(".given")).to_have_text(["✓ one"] * 2 + ["✓ zero"] * (len(shown(tab)) - 2))
        press(first, "z")
        expect(first.locator(".given")).to_have_count(2)
        before, others = labels(tunes), len(shown(first)) - 2
        press(first, "a", "0")
        assert labels(tunes) == sorted(before + ["other"] * others)


def test_confirm_takes_the_selection_and_the_players_buttons_what_it_plays(page, tunes, browser):
    page.teach(9)
    with opened(browser, page, FINDS) as tab:
        press(tab, " ", "ArrowRight", " ")
        expect(tab.locator("#confirm")).to_contain_text("Confirm 2 selected")
        press(tab, "c")
        assert len(saved(tunes)) == 9 + 2
        click(tab, ".tile:nth-child(5) .tick")
        click(tab, ".tile:nth-child(7)")
        tab.locator("#answers button").nth(1).dblclick(delay=60)
        wait_for_idle(tab)
        assert (len(saved(tunes)), tab.inner_text(".tile:nth-child(7) .says")) == (9 + 3, "✓ one")
        click(tab, "#selection .answers button")
        assert (len(saved(tunes)), tab.inner_text(".tile:nth-child(5) .says")) == (9 + 4, "✓ zero")
        tab.evaluate(AT_ONCE, "m1")  # the second is for a card that nobody has seen yet
        wait_for_idle(tab)
        assert len(saved(tunes)) == 9 + 4


def test_what_is_typed_goes_where_it_was_meant(page, tunes, browser):
    with opened(browser, page) as tab:
        tab.keyboard.type("/VID_0123.avi")
        press(tab, "Enter")
        expect(tab.locator("#nothing")).to_contain_text("No video's name has these words")
        assert (labels(tunes), shown(tab)) == ([], [])
        click(tab, "[data-view=suggested]")
        tab.keyboard.type("ncat\nascot\n")
        press(tab, "4")
        tab.fill("#new-class input", "dog")
        click(tab, "#new-class button")
        press(tab, "1")
        assert labels(tunes) == ["ascot", "zero"]

        tab.keyboard.type("na;b\n")
        expect(tab.locator("#alert")).to_contain_text("semicolon")
        expect(tab.locator("#new-class input")).to_have_value("a;b")
        page.add(*(f"class {number}" for number in range(6)), "wren")
        expect(tab.locator("#classes .name")).to_have_count(13)
        press(tab, "Escape")
        tab.keyboard.type("lwr")
        press(tab, "Enter")
        assert labels(tunes) == ["ascot", "wren", "zero"]


def test_editing_a_class_keeps_a_refused_name_asks_first_and_is_undone_after_a_reload(page, tunes, browser):
    page.teach(6)
    before = labels(tunes)
    with opened(browser, page) as tab:
        tab.get_by_label("Edit zero").click()
        tab.keyboard.type("None of these\n")
        expect(tab.locator(".refusal")).to_contain_text("is there already")
        expect(tab.locator("#edit-class input")).to_have_value("None of these")
        click(tab, "[value=remove]")
        expect(tab.locator("#question")).to_contain_text("Remove zero")
        assert labels(tunes) == before
        click(tab, "[value=yes]")
        expect(tab.locator("#classes .key")).to_have_text(["2", "0"])
        tab.reload()
        wait_for_idle(tab)
        press(tab, "z")
        expect(tab.locator("#said")).to_contain_text("Undid: Removed zero")
        assert labels(tunes) == before
        click(tab, "#redo")
        assert "zero" not in labels(tunes)


def test_back_and_reload_keep_the_view_and_undo_returns_to_its_cards(page, browser):
    with opened(browser, page) as tab:
        suggested = shown(tab)
        press(tab, "s")
        click(tab, "[data-view=search]")
        tab.select_option("[name=folder]", "south")
        expect(tab.locator("#position")).to_have_text("1 to 24 of 45")
        first = shown(tab)
        press(tab, "Escape", "g", "ArrowRight")
        second, current = shown(tab), tab.get_attribute(".current", "title")
        tab.reload()
        wait_for_idle(tab)
        assert (shown(tab), tab.get_attribute(".current", "title")) == (second, current)
        tab.go_back()
        expect(tab.locator(".tile .file")).to_have_text(first)
        press(tab, "g", "b")
        assert (shown(tab), tab.input_value("[name=folder]")) == (first, "south")
        press(tab, "z")
        assert (shown(tab), tab.locator(".skipped").count()) == (suggested, 0)


def test_lost_labels_are_offered_back(page, tunes, browser):
    page.teach(2)
    with opened(browser, page) as tab:
        (tunes["output_dir"] / "labels.csv").write_text("path,label\n")
        tab.get_by_text("Put them back").click()
        expect(tab.locator("#saved")).to_contain_text("2 labels saved")
        expect(tab.locator("#alert")).to_be_hidden()


@pytest.mark.parametrize(("width", "height"), [(1024, 600), (768, 1024), (375, 667)])
def test_the_instruction_a_card_and_the_answers_are_all_in_view(page, browser, width, height):
    is_on_top = """node => {
        const { left, top, width, height } = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(left + width / 2, top + height / 2));
    }"""
    with opened(browser, page, width=width, height=height) as tab:
        for selector in ("#heading p", ".tile", "video", "#answers button", "#show-export", "#undo"):
            assert tab.locator(selector).first.evaluate(is_on_top), selector


def test_a_phone_shows_the_guess_beside_the_player_and_can_leave_the_picker(page, tunes, browser):
    page.teach(6)
    with opened(browser, page, FINDS, width=375, height=667) as tab:
        expect(tab.locator("#caption")).to_have_text("zero?")
        expect(tab.locator("#caption")).to_be_in_viewport()
        assert tab.inner_text("#playing").endswith(f" · {shown(tab)[0].rpartition('/')[2]}")
        press(tab, "l")
        click(tab, "#picker .buttons button")
        assert (tab.locator("#picker").is_visible(), len(saved(tunes))) == (False, 6)


def test_events_that_have_no_guess_ask_for_a_class(camera, browser):
    run_here(events, **camera)
    with labelling(**camera) as page, opened(browser, page) as tab:
        expect(tab.locator("#heading")).to_contain_text("Results in spans.csvFirst add a class")


def test_ranges_are_added_corrected_and_ended_where_they_were_meant(tapes, browser):
    with labelling_here(**tapes) as page, opened(browser, page, "view=search") as tab:
        tab.keyboard.type("a\nb\n")
        press(tab, "Escape")
        for start, end, key in ((1, 3, "1"), (6, 9, "2")):
            pause_at(tab, start)
            press(tab, "i")
            pause_at(tab, end)
            press(tab, "o", key)
        assert ranges(tapes) == [(1, 3, "a"), (6, 9, "b")]
        pause_at(tab, 8)
        press(tab, "o", "Enter")
        assert ranges(tapes) == [(1, 3, "a"), (6, 8, "b")]
        pause_at(tab, 2)
        press(tab, "o")
        expect(tab.locator("#alert")).to_contain_text("The end must come after the start")

        pause_at(tab, 11.5)
        press(tab, "i", "p")
        tab.wait_for_function("() => document.querySelector('video').currentTime < 0.5")
        press(tab, "p", "o", "1")
        assert ranges(tapes)[2] == (11.5, 12, "a")

        click(tab, "#allow-tags")
        click(tab, "[value=yes]")
        expect(tab.locator("#allow-tags")).to_be_hidden()
        press(tab, "2")
        assert ranges(tapes)[2] == (11.5, 12, "a;b")


def test_the_timeline_steps_zooms_goes_to_a_time_and_takes_dragged_ends(camera, browser):
    with labelling_here(**camera) as page, opened(browser, page, "view=search") as tab:
        tab.keyboard.type("fox\n")
        press(tab, "Escape", "t")
        expect(tab.locator("#heading h2")).to_have_text("2026-05-01 · 2 videos")
        press(tab, "ArrowRight", "ArrowRight", "ArrowRight")
        expect(tab.locator("#playing")).to_have_text(re.compile("08:10:0[56] · cam_20260501_081000.mp4"))
        is_drawn = "canvas => canvas.getContext('2d').getImageData(0, 0, 256, 144).data.some(Boolean)"
        tab.wait_for_function(f"() => ({is_drawn})(document.querySelector('canvas'))")
        press(tab, "1", "ArrowLeft", "+", "+", "+")
        ((start, end, _),) = ranges(camera)
        handle, chosen = (tab.locator(selector).bounding_box() for selector in ("[data-side='1']", "#chosen"))
        tab.mouse.move(x := handle["x"] + 3, y := handle["y"] + 3)
        tab.mouse.down()
        tab.mouse.move(x + chosen["width"], y, steps=3)
        tab.mouse.up()
        wait_for_idle(tab)
        assert ranges(camera) == [(start, pytest.approx(2 * end - start, abs=0.25), "fox")]

        tab.keyboard.type("g8:00:12")
        press(tab, "Enter", "1")
        expect(tab.locator("#alert")).to_contain_text("Mark a range first")
        pause_at(tab, 1)
        press(tab, "i", "0")
        assert ranges(camera)[1] == (13, 16, "other")
        press(tab, "-", "-", "-", "-")
        width = tab.locator("#track").bounding_box()["width"]
        click(tab, "#track", position={"x": width * 631 / 640, "y": 38})
        expect(tab.locator("#playing")).to_contain_text(re.compile("08:10:(29|30)"))
        click(tab, "#day-after")
        expect(tab.locator("#heading h2")).to_contain_text("2026-05-02")


def test_the_export_dialog_keeps_its_ticks_and_tells_when_it_is_out_of_date(tunes, browser):
    with labelling(**tunes) as page, opened(browser, page) as tab:
        page.add("zero", "one")
        page.teach(4)
        click(tab, "#show-export")
        tab.check("[value=subtitles]")
        click(tab, "#start-export")
        expect(tab.locator("#export-status")).to_contain_text("Done")
        tab.reload()
        wait_for_idle(tab)
        press(tab, "0")
        click(tab, "#show-export")
        expect(tab.locator("[value=subtitles]")).to_be_checked()
        expect(tab.locator("#export-status")).to_contain_text("Your labels have changed since")
