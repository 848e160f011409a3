"""Columns such as `site` and `camera`, which give the groups of a manifest that has none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pipeline.collection.entries import Collection, Entry


def group_by_site(collection: Collection) -> Collection:
    """By the widest such column that leaves something to test on."""
    entries = collection.entries
    names = dict.fromkeys(column for entry in entries for column, _ in entry.sites)
    if not names or any(entry.group for entry in entries):
        return collection
    columns = {name: [dict(entry.sites).get(name, "") for entry in entries] for name in names}
    usable = [name for name in columns if _can_be_groups(entries, columns[name])]
    if not usable:
        warning = f"{collection.source}: {' or '.join(names)} is not used as the group, or too little could be tested"
        return replace(collection, warnings=[*collection.warnings, warning])
    column = max(usable, key=lambda name: sum(_contains(columns[name], other) for other in columns.values()))
    grouped = [
        replace(entry, group=group, group_column=column)
        for entry, group in zip(entries, _parted(entries, columns[column]), strict=True)
    ]
    others = "".join(f", and not {name}" for name in names if name != column)
    warning = f"{collection.source} gives no group, so {column} is used where the split allows{others}"
    return replace(collection, entries=grouped, warnings=[*collection.warnings, warning])


def group_column_of(entries: Sequence[Entry]) -> str:
    return next((entry.group_column for entry in entries if entry.group and entry.group_column), "")


def ungrouped[E: Entry](entries: Sequence[E]) -> list[E]:
    return [replace(entry, group="", group_column="") for entry in entries]


def shared_columns(train: Sequence[Entry], test: Sequence[Entry]) -> list[str]:
    """Those in which a test clip has the value of a training clip of its class, which can give its label away."""
    seen, tested = (
        {(column, site.casefold(), name) for entry in side for column, site in entry.sites for name in entry.classes}
        for side in (train, test)
    )
    return sorted({column for column, _, _ in seen & tested})


def _sites_by_class(entries: Sequence[Entry], sites: Sequence[str]) -> dict[str, set[object]]:
    """A video with no site is at one of its own."""
    found = defaultdict[str, set[object]](set)
    for entry, site in zip(entries, sites, strict=True):
        for name in entry.classes:
            found[name].add(site.casefold() or entry.path)
    return found


def _can_be_groups(entries: Sequence[Entry], sites: Sequence[str]) -> bool:
    """Two classes must each be at two sites, unless the labels are yet to come."""
    by_class = _sites_by_class(entries, sites)
    if len(by_class) < 2:
        return len({site.casefold() for site in sites}) > 1
    return sum(len(class_sites) > 1 for class_sites in by_class.values()) > 1


def _contains(outer: Sequence[str], inner: Sequence[str]) -> bool:
    """Whether each value of `inner` lies within one of `outer`, as a camera stands at one site."""
    pairs = {(part.casefold(), whole.casefold()) for part, whole in zip(inner, outer, strict=True) if part}
    return len(pairs) == len(dict(pairs)) and all(whole for _, whole in pairs)


def _parted(entries: Sequence[Entry], sites: Sequence[str]) -> list[str]:
    """A class's only site is never tested. If that bars every site, such classes are groups of their own."""
    lone = {name for name, class_sites in _sites_by_class(entries, sites).items() if len(class_sites) == 1}
    rows = [(entry, site, lone.intersection(entry.classes)) for entry, site in zip(entries, sites, strict=True)]
    barred = {site.casefold() for _, site, lone_classes in rows if lone_classes}
    if any(entry.label and site.casefold() not in barred for entry, site, _ in rows):
        return list(sites)
    return [f"{site} ({min(lone_classes)})" if lone_classes and site else site for _, site, lone_classes in rows]
