"""The real command, and its page in Chromium."""

import re
import shutil
import signal

import psutil
import pytest
from playwright.sync_api import expect

from pipeline.workflows.predict import predict
from tests.browser import opened, press
from tests.labelling import MARKUP, labelling, saved
from tests.support import luigi, read_rows, run_here
from tests.videos import encode, scene

KEYS = {"bouncing": "1", "orbiting": "2", "pulsing": "0"}
expect.set_options(timeout=60_000)


def add_classes(page, *names):
    for name in names:
        page.keyboard.type(name)
        press(page, "Enter")
    press(page, "Escape")


def label_rightly(page, count):
    for _ in range(count):
        press(page, KEYS[page.get_attribute(".current", "title").split()[0]])


def test_a_pile_becomes_sorted_folders_by_keyboard_through_a_kill(flags, browser):
    with labelling(**flags) as server, opened(browser, server) as page:
        expect(page.locator("#heading h2")).to_have_text("A varied sample of the pile")
        add_classes(page, "balls", MARKUP)
        page.wait_for_function("() => document.querySelector('video').currentTime > 0.2")
        label_rightly(page, 4)
        press(page, "z", "s")
        expect(page.locator("#saved")).to_contain_text("3 labels saved")
        server.kill()
        press(page, "1")
        expect(page.locator("#alert")).to_contain_text("Label has stopped")
        assert page.locator(".given").count() == len(saved(flags)) == 3

    with labelling(**flags) as server, opened(browser, server) as page, opened(browser, server, width=800) as second:
        expect(page.locator("#undo")).to_have_attribute("title", re.compile(r"^Skipped .*\.mp4$"))
        press(page, "z")
        expect(page.locator("#said")).to_contain_text("Undid: Skipped")
        label_rightly(page, 2)
        label_rightly(second, 1)
        page.locator("#classes li").first.get_by_text("found").press("Enter")
        expect(page.locator("#heading h2")).to_have_text("Found for balls")
        press(page, "c")
        expect(page.locator("#classes li").first).to_contain_text("0 found")
        page.get_by_label("Edit balls").press("Enter")
        page.keyboard.type("../discs")
        press(page, "Enter")
        expect(second.locator("#classes .name")).to_have_text(["../discs", MARKUP, "None of these"])
        page.locator("#show-export").press("Enter")
        press(page, "Enter")
        expect(page.locator("#export-status")).to_contain_text("Trained on")
        server.process.send_signal(signal.SIGINT)
        assert (server.process.wait(30), "Traceback" in server.process.stderr.read()) == (130, False)

    folders = [
        [link.resolve().name.split()[0] for link in own.iterdir()] for own in flags["output_dir"].glob("by-class/*")
    ]
    assert sorted(folders) == [["bouncing"] * 6, ["orbiting"] * 6]
    assert len(read_rows(flags["output_dir"] / "sorted.csv")) == 12
    before = saved(flags)
    shutil.rmtree(flags["workdir"] / "rtm-cache/uses")
    assert "Removed 0.0 MB" not in luigi("Clean", workdir=flags["workdir"]).stdout
    assert saved(flags) == before


def test_only_the_user_gets_in(flags, browser):
    encode(flags["collection"] / "blink.mp4", scene(0, size=(64, 48), rate=10, seconds=0.2), rate=10)
    with labelling(**flags) as server:
        assert server.fetch("preview/0?start=0&end=0.2")[0] == 200  # though too short for a range
        root, secret, _ = server.address.rsplit("/", 2)
        listening = [
            own.laddr.ip for own in psutil.Process(server.process.pid).net_connections() if own.status == "LISTEN"
        ]
        assert (listening, len(secret) >= 32) == (["127.0.0.1"], True)
        for path in ("", "state", "cards?view=suggested", "thumbnail/0", "preview/0", "static/label.js"):
            assert server.fetch(path)[0] == server.fetch(path, Host="localhost:9")[0] == 200
            assert (
                server.fetch(path, address=f"{root}/")[0]
                == server.fetch(path, address=f"{root}/{secret[1:]}/")[0]
                == 403
            )
            assert server.fetch(path, Host="videos.example")[0] == 400
            assert server.fetch(path, Origin="http://127.0.0.1:9")[0] == 403
        for path in (
            "preview/19",
            "preview/-1",
            "preview/1?start=0&end=99",
            "thumbnail/..%2Flabels.csv",
            "static/../server.py",
        ):
            assert server.fetch(path)[0] in (404, 409)
        assert server.fetch("classes", {"new": "x"}, Content_Type="text/plain")[0] == 415
        assert server.fetch("labels", {"labels": [{"id": "a"}]})[0] == 400

        with browser.new_page() as page:  # a site that has learned the address
            page.goto(server.address.replace("127.0.0.1", "localhost") + "state")
            page.route("**/site", lambda route: route.fulfill(body="", content_type="text/html"))
            page.goto(root.replace("127.0.0.1", "localhost") + "/site")
            post = {"method": "POST", "headers": {"Content-Type": "application/json"}, "body": '{"new": "x"}'}
            attempt = "([address, options]) => fetch(address, options).then(() => 'answered', () => 'refused')"
            assert page.evaluate(attempt, [f"{server.address}classes", post]) == "refused"
            assert page.evaluate(attempt, [f"{server.address}thumbnail/0", {"mode": "no-cors"}]) == "refused"
        assert server.ask("state")["classes"] == []

        (file := flags["output_dir"] / "labels.csv").write_text("path,label\n,no path\n")
        assert server.fetch("export", {"kinds": []})[0] == 409
        file.write_text("path,label\n")
        assert "nothing to sort" in server.export()["lines"][0]


def test_a_doubted_label_that_is_given_again_is_doubted_no_more(flags):
    with labelling(**flags) as server:
        for name in ("bouncing", "orbiting"):
            server.ask("classes", {"new": name})
        odd, *rest = sorted(server.cards("like", id=17), key=lambda card: card["name"])[:12]
        for card in rest:
            server.give(card, [card["name"].split()[0]])
        server.give(odd, ["orbiting"])
        assert [(card["name"], card["guess"]) for card in server.cards("doubts")] == [(odd["name"], ["bouncing"])]
        server.give(server.cards("doubts")[0], ["orbiting"])
        assert server.cards("doubts") == []


@pytest.mark.parametrize("has_tags", [False, True], ids=["classes", "tags"])
def test_predict_with_the_exported_model_gives_the_finds_of_the_page(flags, has_tags):
    wanted = {"bouncing", "orbiting"}
    with labelling(**flags) as server:
        for name in wanted:
            server.ask("classes", {"new": name})
        if has_tags:
            server.ask("tags", {})
        cards = sorted(server.cards("like", id=17), key=lambda card: card["name"])[::2]
        for card in cards:
            server.give(card, list(wanted & {card["name"].split()[0]}))
        finds = {(card["name"], name) for name in wanted for card in server.finds(name)}
        assert server.export()["status"] == "done"

        if not has_tags:
            unwanted = next(card for card in cards if card["name"].startswith("pulsing"))
            server.give(unwanted | {"label": []}, ["bouncing"])
            assert (unwanted["name"], []) == tuple(server.cards("doubts")[0][key] for key in ("name", "guess"))
    run_here(predict, model=flags["output_dir"] / "model.h5", **flags)
    rows = [row for row in read_rows(flags["output_dir"] / "predictions.csv") if row["predicted"] in wanted]
    assert {(row["path"], row["predicted"]) for row in rows if row["path"] not in [c["name"] for c in cards]} == finds
    assert len(finds) >= 4
