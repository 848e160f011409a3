"""What the columns of a manifest mean, however they are spelt."""

import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.collection.entries import side_named
from pipeline.errors import PipelineError, name_some

ATTRIBUTE_PREFIX = "attr_"
SUGGESTION_COLUMNS = ("path", "label", "predicted", "confidence", "runner_up")  # of to_label.csv
SPOT_CHECK_COLUMN, CONTENT_COLUMN = "spot_check", "rtm_content"  # of the manifest that Label keeps
# Without case, spaces or punctuation. Of two columns that say the same, the one that comes first here is used.
_SPELLINGS = {
    "path": """
        path paths filepath fullpath relativepath relpath videopath clippath audiopath pathname file files filename
        filenames fname videofile videofilename videofilepath audiofile audiofilename slicefilename clipfile video
        videos videoname clip clipname audio movie name
    """,
    "label": """
        label labels labelname class classes classname classlabel category categories categoryname action activity
        target labelid classid classindex categoryid
    """,
    "tags": "tags tag",
    "group": """
        group groups groupid groupname subject subjectid person personid participant participantid actor actorid
        speaker speakerid patient patientid groupno groupnr groupnum groupnumber groupkey groupcode grouping videogroup
        clipgroup recordinggroup sourcegroup eventgroup scenegroup splitgroup cvgroup subjectgroup persongroup
        patientgroup participantgroup speakergroup sitegroup stationgroup locationgroup cameragroup devicegroup
        sessiongroup leakgroup groupidx groupindex
    """,
    "split": "split splits splitname datasplit subset set partition traintest",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# Where or with what a video was recorded. Of two that cross, the one that comes first here gives the groups.
_SITES = (
    "site station location locality place venue plot transect room deployment session camera cam trap recorder device"
)
_SITE = re.compile(
    f"(?:recording|filming|study|survey|sampling|field|camera|cam|trap|cameratrap)?({_SITES.replace(' ', '|')})"
    "(?:s|id|name|no|nr|num|number|code)?"
)
_IN_SECONDS = "(?:t|time|timestamp|clip|segment|event|action)?{}(?:time|timestamp)?(?:in)?(?:s|secs?|seconds?)?"
_SIDES = {"start": "(?:start|begin|onset|inpoint)", "end": "(?:end|stop|finish|offset|outpoint)"}
_TIME = (
    "(?:t|time|timestamp|timecode|tc|at|idx|index|pos|position|frame|clip|segment|event|action|video"
    "|in|s|secs?|seconds?|ms|mins?|h*m+s+)*"
)
_SPAN = re.compile(f"{_TIME}(?:start|begin|end|stop|finish|onset|offset|inpoint|outpoint){_TIME}")
_SPAN_PAIRS = ({"from", "to"}, {"in", "out"}, {"t0", "t1"}, {"t1", "t2"}, {"timestamp", "duration"})
_OUR_COLUMNS = {*SUGGESTION_COLUMNS, SPOT_CHECK_COLUMN}
# Of spans.csv. In a manifest of the user's own, a time or a box may have been meant to choose a part of the video.
_SPANS_COLUMNS = {"time", "also", "left", "top", "width", "height"}
_PATHS_TRIED = 20


def roles_in(cells: Sequence[str]) -> set[str]:
    return {_ROLES.get(name, name) for name in map(_plain, cells) if name in _ROLES or name in _SIDES}


def as_header(cells: Sequence[str]) -> list[str]:
    return [cell.casefold().replace(" ", "_") for cell in cells]


def choose_columns(path: Path, header: list[str], rows: Sequence[list[str]]) -> tuple[dict[str, int], list[str]]:
    """The index of each role's column and each attribute's, and the names of the filled columns that are not used."""
    names = as_header(header)
    columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(len(header))]
    filled = [index for index, column in enumerate(columns) if any(column)]
    indices = {name: index for index, name in enumerate(names) if name.startswith(ATTRIBUTE_PREFIX)}
    indices |= {name: index for index, name in enumerate(names) if name == CONTENT_COLUMN}
    indices |= _time_columns(path, header, filled)
    for role in _SPELLINGS:
        if names.count(role) > 1:
            raise PipelineError(f"{path} has two columns named {role}; keep one")
        index = names.index(role) if role in names else _guess(path, role, header, columns)
        if index is not None:
            indices[role] = index
    if "label" in indices and "tags" in indices:  # beside a filled label, tags are notes of the user's own
        del indices["tags" if indices["label"] in filled or indices["tags"] not in filled else "label"]
    others = [index for index in range(len(header)) if index not in indices.values()]
    sides = [index for index in others if any(map(side_named, set(columns[index])))]
    for role in _SPELLINGS:
        if role not in indices and role != "tags" and not (role == "label" and "tags" in indices):
            suspects = sides if role == "split" else others  # split_screen holds no sides
            _check_spelling(path, role, [names[index] for index in suspects if not roles_in([header[index]])])
    known = () if indices.get("group") in filled else site_columns(header).values()
    ours = _OUR_COLUMNS | _SPANS_COLUMNS if {"confidence", "time"} <= set(names) else _OUR_COLUMNS
    unused = [index for index in others if index in filled and names[index] not in ours and index not in known]
    return indices, [header[index] or f"column {index + 1}" for index in unused]


def site_columns(header: Sequence[str]) -> dict[str, int]:
    """The index of each column such as `site` or `camera`, by its name."""
    kinds = {index: match[1] for index, name in enumerate(header) if (match := _SITE.fullmatch(_plain(name)))}
    return {header[index]: index for index in sorted(kinds, key=lambda index: _SITES.split().index(kinds[index]))}


def _time_columns(path: Path, header: list[str], filled: list[int]) -> dict[str, int]:
    """Times that are not plainly a start and an end in seconds are refused, or a range would pass for its video."""
    plain = {index: _plain(name) for index, name in enumerate(header)}
    used = {plain[index] for index in filled}
    paired = {name for pair in _SPAN_PAIRS if pair <= used for name in pair}
    timed = [index for index in filled if plain[index] in paired or _SPAN.fullmatch(plain[index])]
    found = {
        side: [index for index, name in plain.items() if name == side]
        or [index for index, name in plain.items() if re.fullmatch(_IN_SECONDS.format(spellings), name)]
        or [index for index in timed if plain[index] in pair_names]
        for (side, spellings), pair_names in zip(_SIDES.items(), (("from", "in"), ("to", "out")), strict=True)
    }
    if all(len(indices) == 1 for indices in found.values()):
        return {side: indices[0] for side, indices in found.items()}
    if timed:
        raise PipelineError(
            f"{path} gives times in {name_some([header[index] for index in timed])}; give one column named start and "
            "one named end, in seconds, m:ss or h:mm:ss, or delete the columns to use the whole videos"
        )
    return {}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _guess(path: Path, role: str, header: list[str], columns: list[list[str]]) -> int | None:
    """The column that has another usual name for `role`."""
    candidates = [i for name in _SPELLINGS[role].split() for i, cell in enumerate(header) if _plain(cell) == name]
    if role == "path":

        def files_found(index: int) -> int:
            return sum(os.path.isfile(path.parent / name) for name in columns[index][:_PATHS_TRIED])  # noqa: PTH113

        return max(candidates, key=files_found)
    candidates = [index for index in candidates if any(columns[index])]
    if role == "split":  # a subset need not be a side
        candidates = [index for index in candidates if any(map(side_named, set(columns[index])))]
    # A class's name and its number say the same.
    combinations = set(zip(*(columns[index] for index in candidates), strict=True))
    if any(len(set(columns[index])) < len(combinations) for index in candidates):
        rivals = " or ".join(repr(header[index]) for index in candidates)
        raise PipelineError(f"{path}: the {role} could be in {rivals}; rename the column that you mean to {role}")
    return next(iter(candidates), None)


def _check_spelling(path: Path, role: str, names: list[str]) -> None:
    """Ignoring "gruop" would let a group fall on both sides of the split. An age group is another thing."""
    if role == "group":
        names = [
            name for name in names if name.startswith(role) or (abs(len(name) - len(role)) < 2 and name != "ground")
        ]
    if close := [name for name in names if role in name] + difflib.get_close_matches(role, names, cutoff=0.75):
        raise PipelineError(f"{path} has a column {close[0]!r} but none named {role}; rename it, or add {role}")
