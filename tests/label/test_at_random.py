"""Two tabs, an editor, reloads and kills at random. After each, the labels file must be as a plain model has it."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.storage.text import write_csv
from tests.labelling import labelling, saved, target_of
from tests.support import read_rows

CLASSES = "a", "b", "c"
LIVES, ACTIONS = 4, 120


def text_of(names):
    return "" if names is None else "".join(names) or "other"


class Afternoon:
    def __init__(self, flags, seed):
        self.flags, self.file, self.rng = flags, flags["output_dir"] / "labels.csv", random.Random(seed)
        self.labels, self.steps, self.seen = {}, {}, Counter()

    def in_file(self):
        return {entry.path.name: entry.label for entry in saved(self.flags)}

    def with_changes(self, changes):
        return {name: label for name, label in (self.labels | changes).items() if label}

    def note(self, step, changes):
        self.steps[step] = {name: (self.labels.get(name, ""), label) for name, label in changes.items()}
        self.labels = self.with_changes(changes)

    def begin(self, server):
        self.server, self.tabs = server, [server.page("search") for _ in range(2)]

    def reload(self):
        tab = self.rng.choice(self.tabs)
        tab |= self.server.page("search", list=tab["list"], page=0)
        assert all(text_of(card["label"]) == self.labels.get(card["name"][6:], "") for card in tab["cards"])

    def answers(self):
        """A request from a tab that may be out of date, and the changes that its user could foresee."""
        classes = [entry["name"] for entry in self.server.ask("state")["classes"]]
        cards = self.rng.sample(self.rng.choice(self.tabs)["cards"][:12], self.rng.choice([1, 1, 5]))
        names = self.rng.choice([None, [], *([name] for name in classes)])
        shown = {card["name"][6:]: (text_of(card["label"]), text_of(names)) for card in cards}
        changes = {name: text_of(names) for name in shown if self.labels.get(name, "") in shown[name]}
        return {"labels": [target_of(card) | {"seen": card["label"], "names": names} for card in cards]}, changes

    def answer(self):
        request, changes = self.answers()
        receipt = self.server.ask("labels", request)["receipt"]
        assert receipt["kept"] == len(request["labels"]) - len(changes)
        self.seen.update(kept=receipt["kept"], given=len(changes))
        if changes:
            self.note(receipt["step"], changes)

    def undo(self):
        if self.steps:
            step, changes = self.steps.popitem()
            assert self.server.ask("state")["last_step"][0] == step
            self.server.fetch("undo", {"step": step})
            back = {name: old for name, (old, new) in changes.items() if self.labels.get(name, "") == new}
            self.labels = self.with_changes(back)
            self.seen.update(undone=len(back), spared=len(changes) - len(back))

    def merge(self):
        classes = [entry["name"] for entry in self.server.ask("state")["classes"]]
        if missing := sorted(set(CLASSES) - set(classes)):
            self.note(self.server.ask("classes", {"new": missing[0]})["receipt"]["step"], {})
        elif (old := self.rng.choice(CLASSES)) in self.labels.values():
            new = self.rng.choice([None, *(name for name in CLASSES if name != old)])
            changes = {name: new or "" for name, label in self.labels.items() if label == old}
            self.note(self.server.edit(old, new)["step"], changes)

    def edit_by_hand(self):
        rows = read_rows(self.file)
        self.rng.shuffle(rows)
        name = self.rng.choice(self.tabs[0]["cards"][:12])["name"][6:]
        label = self.rng.choice(["", "other", *CLASSES])
        rows = [row | {"label": label} if row["path"].endswith(name) else row for row in rows]
        write_csv(edited := self.file.with_name("edited.csv"), rows[0], [row.values() for row in rows])
        edited.replace(self.file)
        self.labels = self.with_changes({name: label})

    def kill_while_answering(self):
        (request, changes), last = self.answers(), self.server.ask("state")["last_step"]
        with ThreadPoolExecutor() as threads:
            reply = threads.submit(self.server.ask, "labels", request)
            time.sleep(self.rng.uniform(0, 0.012))
            self.server.kill()
        assert self.in_file() in [self.with_changes(changes), *[self.labels] * bool(reply.exception())]
        return last, changes

    def recover(self, last, changes):
        """The history is written first, so it may have a step that the file lacks."""
        if (step := self.server.ask("state")["last_step"]) != last:
            self.note(step[0], changes)
        else:
            assert self.in_file() == self.labels
        self.labels = self.in_file()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_no_label_is_lost_or_overwritten_unseen(tunes, seed):
    day, interrupted = Afternoon(tunes, seed), None
    weights = {day.answer: 10, day.reload: 3, day.undo: 3, day.edit_by_hand: 2, day.merge: 1}
    for _ in range(LIVES):
        with labelling(**tunes) as server:
            day.begin(server)
            if interrupted:
                day.recover(*interrupted)
            for action in day.rng.choices(list(weights), list(weights.values()), k=ACTIONS):
                action()
                assert day.in_file() == day.labels, action.__name__
            interrupted = day.kill_while_answering()
    assert min(day.seen[kind] for kind in ("given", "kept", "undone", "spared")) > 0
