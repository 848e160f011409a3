"""`Label`, as the real command or in this process, and the requests that its page makes."""

import json
import os
import signal
from contextlib import closing, contextmanager, suppress
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from pipeline.collection.manifest import read_manifest
from pipeline.formats.label_file import LabelFile
from pipeline.pages.labelling.exporting import Export
from pipeline.pages.labelling.routes import Backend
from pipeline.pages.labelling.server import serving
from pipeline.workflows import label
from pipeline.workflows.running import Options, list_videos
from tests.support import start, wait_until, workspace_here

MARKUP = '<img src=x onerror="alert(1)">'
VISITS = {6: "animal", 18: "car", 30: "animal"}


def saved(flags):
    return [entry for entry in read_manifest(flags["output_dir"] / "labels.csv").entries if entry.label]


def truth_of(card):
    """Of one of the `tunes`."""
    return [["zero"], ["one"], []][int(card["name"].rpartition("/")[2][0])]


def target_of(card):
    return {"id": card["id"], **dict(zip(("start", "end"), card["span"] or (), strict=False))}


class Client:
    def __init__(self, address):
        self.address = address

    def fetch(self, path, body=None, *, address=None, method=None, **headers):
        """The status and the content."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): text for name, text in headers.items()
        }
        try:
            request = Request((address or self.address) + path, data, headers, method=method)
            with build_opener(ProxyHandler({})).open(request) as reply:
                return reply.status, reply.read()
        except HTTPError as error:
            with error:
                return error.code, error.read()

    def ask(self, path, body=None, **query):
        status, content = self.fetch(f"{path}?{urlencode(query)}", body)
        assert status == 200, content
        return json.loads(content)

    def page(self, view="suggested", **query):
        """Each of its cards knows its list."""
        page = self.ask("cards", view=view, **query)
        return page | {"cards": [card | {"list": page["list"]} for card in page["cards"]]}

    def cards(self, view="suggested", **query):
        return self.page(view, **query)["cards"]

    def all_cards(self, view, **query):
        cards = (page := self.page(view, **query))["cards"]
        while page["left"]:
            cards += (page := self.page(view, **query, list=page["list"], page=page["page"] + 1))["cards"]
        return cards

    def give(self, card, names, marked=None):
        """Gives the receipt. `marked` is a range."""
        answer = target_of(card) | {"seen": card["label"], "names": names, "range": marked}
        return self.ask("labels", {"labels": [answer], "list": card.get("list", "")})["receipt"]

    def add(self, *names):
        for name in names:
            self.ask("classes", {"new": name})

    def edit(self, old, new=None):
        """It agrees to any question."""
        question = self.ask("classes", {"old": old, "new": new})["receipt"]["question"]
        return question and self.ask("classes", {"old": old, "new": new, "agreed": question})["receipt"]

    def undo(self):
        return self.ask("undo", {"step": self.ask("state")["last_step"][0]})["receipt"]

    def teach(self, count, truth=truth_of):
        """Answer that many suggestions rightly."""
        while count:
            cards = self.cards()[:count]
            assert cards
            for card in cards:
                self.give(card, truth(card))
                count -= 1

    def finds(self, name):
        return self.all_cards("finds", name=name)

    def settled(self):
        """The state, once all has followed from the labels."""
        wait_until(lambda: not self.ask("state")["learning"], every=0.02)
        return self.ask("state")

    def export(self, *kinds):
        self.ask("export", {"kinds": kinds})
        wait_until(lambda: self.ask("state")["export"]["status"] != "running", 1000, every=0.2)
        return self.ask("state")["export"]


class Server(Client):
    def __init__(self, process):
        super().__init__(process.stdout.readline().strip())
        self.process = process
        assert self.address.startswith("http://127.0.0.1:"), process.stderr.read()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def labelling(*, wait=120, **flags):
    """It waits that many seconds for the videos to be read, or with 0 not at all."""
    with start("Label", **flags) as process:
        server = Server(process)
        try:
            if wait:
                wait_until(lambda: server.ask("state")["ready"], wait, every=0.1)
            yield server
        finally:
            server.kill()


@contextmanager
def labelling_here(**flags):
    """In this process, which is far quicker, but it makes no exports."""
    options = Options("Label", **flags | {"config": str(flags["config"])})
    workspace, file = workspace_here(options), LabelFile(label.labels_file(options))
    backend = Backend(options.source.name, file.path, Export(options.results_folder))
    pile = label.open_pile(workspace, options, list_videos(workspace, options.source), file)
    with closing(pile), serving(backend, 0) as address:
        label.open_session(workspace, backend, pile, file, None)
        yield Client(address)
