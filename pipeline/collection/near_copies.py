"""Takes: the videos that links join into one recording, whether or not the collection says so."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.collection.clips import Clip, ClipSet, Link, distinct
from pipeline.collection.splitting import DisjointSets, recordings_by_class

_STRAY_LABELS = 2  # a take may hold this many of other classes than its own, by mistake


class Copy(NamedTuple):
    clip: Clip
    original: Clip
    kind: str
    found_by: str


def join_takes(clips: Sequence[Clip], links: Sequence[Link]) -> tuple[list[Clip], list[Link]]:
    """The clips with their takes, and just enough of the `links`, which come best first, to join them.

    A scene that holds several classes is a fixed camera's. It gives no label away, so only true copies join there,
    unless they too hold several classes, as videos with one soundtrack can.
    """
    of_one_class = {*_of_one_class(clips, links), *_of_one_class(clips, [link for link in links if link.is_copy])}
    takes = DisjointSets()
    kept = [link for link in links if link in of_one_class and takes.join(link.one, link.other)]
    names = {digest: takes.root(digest) for link in kept for digest in (link.one, link.other)}
    return [replace(clip, take=names.get(clip.video.digest, "")) for clip in clips], kept


def copies_left_out(links: Sequence[Link], kept: Sequence[Link]) -> list[Link]:
    """Just enough of the true copies among the `links` to join what the `kept` ones leave apart."""
    takes = DisjointSets()
    for link in kept:
        takes.join(link.one, link.other)
    return [link for link in links if link.is_copy and takes.join(link.one, link.other)]


def recordings_by_digest(clip_set: ClipSet) -> dict[str, str]:
    """A name for each video's recording: its group with all copies and takes, whatever their labels.

    A site or a device has many recordings, so groups that only come from those do not count.
    """
    recordings = DisjointSets()
    for link in (*clip_set.links, *clip_set.loose_copies):
        recordings.join(link.one, link.other)
    for clip in clip_set.clips:
        if clip.group and not clip.group_column:
            recordings.join(clip.video.digest, f"group {clip.group.casefold()}")
    return {clip.video.digest: recordings.root(clip.video.digest) for clip in clip_set.clips}


def _of_one_class(clips: Sequence[Clip], links: Sequence[Link]) -> list[Link]:
    """The links whose chains hold one class, but for a few strays."""
    chains, label_of = DisjointSets(), {clip.video.digest: clip.label for clip in distinct(clips)}
    for link in links:
        chains.join(link.one, link.other)
    members = defaultdict[str, list[str]](list)
    for digest, label in label_of.items():
        members[chains.root(digest)].append(label)
    mixed = {chain for chain, labels in members.items() if _is_mixed(labels, len(label_of))}
    ends = [(link, chains.root(link.one), label_of[link.one], label_of[link.other]) for link in links]
    # A false link or two between takes of different classes must not undo those takes.
    crossings = Counter(chain for _, chain, one, other in ends if one and other and one != other)
    bridged = {
        chain
        for chain, count in crossings.items()
        if count <= _STRAY_LABELS and 2 * len(members[chain]) <= len(label_of)
    }
    return [link for link, chain, one, other in ends if chain not in mixed or (chain in bridged and one == other != "")]


def _is_mixed(labels: Sequence[str], n_videos: int) -> bool:
    """Few labels cannot show a fixed camera, so a chain of most of the videos must be of just one class."""
    sizes = Counter(filter(None, labels))
    if 2 * len(labels) > n_videos:
        return len(sizes) != 1
    return sizes.total() - max(sizes.values(), default=0) > _STRAY_LABELS


def can_be_tested(clips: Sequence[Clip]) -> bool:
    return sum(count > 1 for count in recordings_by_class(clips).values()) > 1


def list_copies(clips: Sequence[Clip], links: Sequence[Link]) -> list[Copy]:
    first: dict[str, Clip] = {}
    identical = [
        Copy(clip, original, "identical", "bytes")
        for clip in clips
        if (original := first.setdefault(clip.video.digest, clip)).name != clip.name
    ]
    return identical + [
        Copy(first[link.one], first[link.other], "near-copy" if link.is_copy else "same take", link.found_by)
        for link in links
    ]
