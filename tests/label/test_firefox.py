"""The page's main path in Firefox. Playwright cannot drive the system's own, so this speaks WebDriver to it."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.labelling import Client, labelling, saved
from tests.support import free_port, is_listening, read_rows, wait_until

ENTER, ESCAPE, RIGHT = "\ue007", "\ue00c", "\ue014"
KEYS = {"bouncing": "1", "orbiting": "2", "pulsing": "0"}


class Tab(Client):
    def send(self, path, **body):
        status, content = self.fetch(path, body)
        assert status == 200, content
        return json.loads(content)["value"]

    def value_of(self, expression):
        return self.send(
            "execute/sync", script=f"const $ = s => document.querySelector(s); return {expression}", args=[]
        )

    def wait_for(self, expression):
        wait_until(lambda: self.value_of(expression), every=0.05)

    def type(self, text):
        strokes = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.send("actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])
        self.wait_for("$('body.ready[data-idle=true]')")

    def click(self, selector):
        (element,) = self.send("element", using="css selector", value=selector).values()
        self.send(f"element/{element}/click")
        self.wait_for("$('body.ready[data-idle=true]')")


@pytest.fixture
def tab(pytestconfig):
    folders = os.pathsep.join([os.environ["PATH"], str(pytestconfig.rootpath / ".geckodriver/bin")])
    driver, firefox = shutil.which("geckodriver", path=folders), shutil.which("firefox-esr") or shutil.which("firefox")
    if not (driver and firefox):
        pytest.skip("needs firefox and geckodriver, which .ci/page installs")
    with ExitStack() as started:
        words = [driver, "--port", str(port := free_port()), "--websocket-port", "0", "--log", "fatal"]
        started.callback(started.enter_context(subprocess.Popen(words)).terminate)
        wait_until(lambda: is_listening(port))
        options = {"moz:firefoxOptions": {"binary": firefox, "args": ["-headless"]}}
        tab = Tab(f"http://127.0.0.1:{port}/")
        tab.address += f"session/{tab.send('session', capabilities={'alwaysMatch': options})['sessionId']}/"
        started.callback(tab.fetch, "window", method="DELETE")  # the last window takes the browser with it
        yield tab


@pytest.mark.slow
def test_a_pile_is_watched_labelled_reloaded_and_exported(flags, tab):
    with labelling(**flags) as server:
        tab.send("url", url=server.address)
        tab.wait_for("$('#new-class input:focus')")
        tab.type(f"balls{ENTER}stars{ENTER}{ESCAPE}")
        tab.wait_for("$('video').currentTime > 0.2 && $('video').videoWidth > 0")
        for _ in range(7):
            tab.type(KEYS[tab.value_of("$('.current').title").split()[0]])
        tab.send("refresh")
        tab.wait_for("document.querySelectorAll('.given').length == 7")
        tab.type("z")
        assert (len(saved(flags)), tab.value_of("$('#said').innerText")[:15]) == (6, "Undid: Labelled")
        tab.type(f"/pulsing 0.mp4{ENTER}")
        assert tab.value_of("$('#position').innerText") == "1 to 1 of 1"
        tab.type(f"t{RIGHT}+")
        assert tab.value_of("$('#chosen').offsetWidth") > 100
        tab.click("#classes [value=found]")
        tab.type("c")
        tab.click("#show-export")
        tab.click("#start-export")
        tab.wait_for("$('#export-status').innerText.includes('Done')")
    rows = read_rows(flags["output_dir"] / "sorted.csv")
    assert [row["label"] for row in rows if "bouncing" in row["path"]] == ["balls"] * 6
