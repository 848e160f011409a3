"""What the user says of cards. Each answer names the label that its card showed, so none is overwritten unseen."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.analysis.pile_topics import PileTopic
from pipeline.collection.clips import Clip
from pipeline.collection.times import clock
from pipeline.errors import PipelineError
from pipeline.formats.label_file import Key
from pipeline.formats.label_history import Step
from pipeline.pages.labelling.classes import checked_name, listed
from pipeline.pages.labelling.labelled import Labelled, seconds_of, seconds_shared
from pipeline.pages.labelling.labels import Snapshot
from pipeline.pages.labelling.session import Session
from pipeline.pages.page import counted

# A labelled range is moved, and not joined by another, if the two share this much of what they cover together.
_NEARLY_THE_SAME, _ALIKE = 0.8, 0.5


class Answer(NamedTuple):
    card: Clip
    seen: Sequence[str] | None  # the classes that the card showed
    names: Sequence[str] | None  # as `Labels.give` takes them
    marked: Clip  # the card, or else a range that was marked in it
    is_suggested: bool = False
    hidden_guess: Sequence[str] | None = None  # of a spot check


class Receipt(NamedTuple):
    step: int | None = None  # in the history
    message: str = ""
    kept: int = 0  # how many answers were not taken, since their clips had been changed elsewhere
    question: str = ""  # which must be agreed to first
    view: str = ""  # where an undone step was taken


def give(session: Session, answers: Sequence[Answer], view: str = "") -> Receipt:
    with session.labels.changed:
        labelled = session.labelled()
        taken = [answer for answer in answers if _is_up_to_date(answer, labelled)]
        names, guesses, suggested = dict[Key, Sequence[str] | None](), dict[Key, Sequence[str]](), 0

        def rows_of(clip: Clip) -> list[Key]:
            return [row] if clip.span and (row := labelled.row_of(clip)) else session.pile.keys_of(clip)

        for answer in taken:
            if answer.names is None and not labelled.row_of(answer.marked) and labelled.names_over(answer.card):
                raise PipelineError("Its label is that of a longer range. Change that on the timeline.")
            if _moves_its_range(answer, labelled):
                names |= dict.fromkeys(rows_of(answer.card))
            names |= dict.fromkeys(rows := rows_of(answer.marked), answer.names)
            if answer.hidden_guess is not None and answer.seen is None and answer.marked == answer.card:
                guesses[rows[0]] = answer.hidden_guess  # copies are one check
            suggested += answer.is_suggested and answer.seen is None
        if not taken:
            return Receipt(kept=len(answers))
        step = Step(_describe(taken, labelled), suggested=suggested, view=view)
        number = session.labels.give(names, guesses, step)
        _note_upheld(session, labelled.now, names)
        return Receipt(number, step.description, len(answers) - len(taken))


def skip(session: Session, clips: Sequence[Clip], view: str, *, skipped: bool) -> Receipt:
    now = session.labels.now()
    if not (clips := [clip for clip in clips if (clip.key in now.skipped) != skipped]):
        return Receipt()
    description = f"{'Skipped' if skipped else 'Took back'} {_named(clips)}"
    step = Step(description, skips={clip.key: skipped for clip in clips}, view=view)
    return Receipt(session.labels.record(step, {}), description)


def edit_class(session: Session, old: str | None, new: str | None, agreed: str) -> Receipt:
    """Adds, renames, merges or removes. A question counts the labels at stake, so it is asked again if they change."""
    labels = session.labels
    with labels.changed:
        if old is None:
            return _receipt(session, labels.add_class(new or ""))
        now, question = labels.now(), ""
        others, size = [name for name in now.classes if name != old], now.count_of(old)
        if size and new is None:
            question = f"Remove {old}, and take it off {counted(size, 'labelled clip')}?"
        elif size and (name := checked_name(new or "", others)) in others:
            question = f"Merge {old} into {name}, and relabel {counted(size, 'clip')}?"
        if question and question != agreed:
            return Receipt(question=question)
        return _receipt(session, labels.rename_class(old, new))


def unanswered_in(session: Session, topic: PileTopic) -> list[Clip]:
    """Its clips that are not skipped, and that no label touches."""
    labelled, clips = session.labelled(), (session.pile.clips[row] for row in topic.rows)
    return [
        clip
        for clip in clips
        if clip.key not in labelled.now.skipped
        and not any(seconds_shared(clip, other) for other in labelled.within(clip.video))
    ]


def label_topic(session: Session, number: int, text: str, view: str) -> Receipt:
    """In one step, which leaves every earlier answer as it is."""
    if not (topic := session.pile.topic(number)):
        raise PipelineError("There is no such topic; load the page again.")
    with session.labels.changed:
        name = checked_name(text, session.labels.now().classes)
        if not (clips := unanswered_in(session, topic)):
            raise PipelineError("Every clip of this topic is labelled or skipped already.")
        step = Step(f"Labelled {counted(len(clips), 'clip')} of topic {number} as {name}", view=view)
        keys = [key for clip in clips for key in session.pile.keys_of(clip)]
        return Receipt(session.labels.give_one_class(name, keys, step), step.description)


def undo(session: Session, number: int) -> Receipt:
    with session.labels.changed:
        is_standing = number in session.labels.history.standing
        receipt = _receipt(session, session.labels.undo(number))
        return receipt._replace(message=f"Undid: {receipt.message}") if is_standing else receipt


def _receipt(session: Session, number: int) -> Receipt:
    step = session.labels.history.steps[number]
    return Receipt(number, step.description, view=step.view)


def _is_up_to_date(answer: Answer, labelled: Labelled) -> bool:
    """Or else it changes nothing that its giver has not seen."""
    if answer.marked != answer.card and not _is_among(labelled.names_of(answer.marked), None, answer.names):
        return False
    return _is_among(labelled.names_over(answer.card), answer.seen, answer.names)


def _is_among(names: Sequence[str] | None, *choices: Sequence[str] | None) -> bool:
    return any(names is choice if names is None or choice is None else {*names} == {*choice} for choice in choices)


def _moves_its_range(answer: Answer, labelled: Labelled) -> bool:
    """Whether the marked range corrects the card's own. In doubt both are kept, since that loses nothing."""
    old, new, names = answer.card, answer.marked, labelled.names_of(answer.card)
    if not old.span or not new.span or old == new or names is None or not _is_among(names, answer.seen):
        return False
    share = (shared := seconds_shared(old, new)) / (seconds_of(old) + seconds_of(new) - shared)
    keeps_an_end = old.span.start == new.span.start or old.span.end == new.span.end
    return share >= _NEARLY_THE_SAME or (_is_among(names, answer.names) and (keeps_an_end or share >= _ALIKE))


def _note_upheld(session: Session, before: Snapshot, rows: Mapping[Key, object]) -> None:
    marks = session.labels.now().marks
    session.upheld |= {(key, marks[key].label) for key in rows if key in marks and marks[key] == before.mark(key)}


def _describe(answers: Sequence[Answer], labelled: Labelled) -> str:
    first, what = answers[0], _named([answer.marked for answer in answers])
    if first.names is None:
        return f"Unlabelled {what}"
    if _moves_its_range(first, labelled):
        return f"Moved the range of {listed(first.names)} to {what}"
    is_uniform = all(_is_among(answer.names, first.names) for answer in answers)
    return f"Labelled {what}" + f" as {listed(first.names)}" * is_uniform


def _named(clips: Sequence[Clip]) -> str:
    if len(clips) > 1:
        return counted(len(clips), "clip")
    times = "–".join(clock(round(time, 1)) for time in clips[0].span or ())
    return f"{times} of " * bool(times) + clips[0].path.name
