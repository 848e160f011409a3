"""The real `Label` command, and the requests that its page makes."""

import json
import os
import signal
from contextlib import contextmanager, suppress
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from tests.support import start, wait_until


class Server:
    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().strip()
        assert self.address.startswith("http://127.0.0.1:"), process.stderr.read()

    def fetch(self, path, body=None, *, address=None, **headers):
        """The status and the content."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): text for name, text in headers.items()
        }
        try:
            with build_opener(ProxyHandler({})).open(Request((address or self.address) + path, data, headers)) as reply:
                return reply.status, reply.read()
        except HTTPError as error:
            with error:
                return error.code, error.read()

    def ask(self, path, body=None, **query):
        status, content = self.fetch(f"{path}?{urlencode(query)}", body)
        assert status == 200, content
        return json.loads(content)

    def cards(self, view="suggested", **query):
        return self.ask("cards", view=view, **query)["cards"]

    def give(self, card, names):
        times = dict(zip(("start", "end"), card["span"] or (), strict=False))
        return self.ask("labels", {"labels": [{"id": card["id"], "names": names, "check": card["check"], **times}]})

    def finds(self, name):
        found = []
        while cards := self.cards("finds", name=name, offset=len(found)):
            found += cards
        return found

    def export(self, *kinds):
        self.ask("export", {"kinds": kinds})
        wait_until(lambda: self.ask("state")["export"]["status"] != "running", 1000, every=0.2)
        return self.ask("state")["export"]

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
