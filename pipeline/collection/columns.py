"""What the columns of a manifest mean, however they are spelt."""

import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.collection.entries import SPLIT_NAMES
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
_PATHS_TRIED = 20


def roles_in(cells: Sequence[str]) -> set[str]:
    return {_ROLES.get(name, name) for name in map(_plain, cells) if name in _ROLES or name in _SIDES}


def as_header(cells: Sequence[str]) -> list[str]:
    return [cell.casefold().replace(" ", "_") for cell in cells]


def choose_columns(path: Path, header: list[str], rows: Sequence[list[str]]) -> tuple[dict[str, int], list[str]]:
    """The place of each role's column and each attribute's, and the names of the filled columns that are not used."""
    names = as_header(header)
    columns = [[row[place] if place < len(row) else "" for row in rows] for place in range(len(header))]
    filled = [place for place, column in enumerate(columns) if any(column)]
    places = {name: place for place, name in enumerate(names) if name.startswith(ATTRIBUTE_PREFIX)}
    places |= {name: place for place, name in enumerate(names) if name == CONTENT_COLUMN}
    places |= _time_columns(path, header, filled)
    for role in _SPELLINGS:
        if names.count(role) > 1:
            raise PipelineError(f"{path} has two columns named {role}; keep one")
        place = names.index(role) if role in names else _guess(path, role, header, columns)
        if place is not None:
            places[role] = place
    if "label" in places and "tags" in places:  # beside a filled label, tags are notes of the user's own
        del places["tags" if places["label"] in filled or places["tags"] not in filled else "label"]
    others = [place for place in range(len(header)) if place not in places.values()]
    sides = [place for place in others if any(cell.casefold() in SPLIT_NAMES for cell in columns[place])]
    for role in _SPELLINGS:
        if role not in places and role != "tags" and not (role == "label" and "tags" in places):
            suspects = sides if role == "split" else others  # split_screen holds no sides
            _check_spelling(path, role, [names[place] for place in suspects if not roles_in([header[place]])])
    known = () if places.get("group") in filled else site_columns(header).values()
    unused = [place for place in others if place in filled and names[place] not in _OUR_COLUMNS and place not in known]
    return places, [header[place] or f"column {place + 1}" for place in unused]


def site_columns(header: Sequence[str]) -> dict[str, int]:
    """The index of each column such as `site` or `camera`, by its name."""
    kinds = {index: match[1] for index, name in enumerate(header) if (match := _SITE.fullmatch(_plain(name)))}
    return {header[index]: index for index in sorted(kinds, key=lambda index: _SITES.split().index(kinds[index]))}


def _time_columns(path: Path, header: list[str], filled: list[int]) -> dict[str, int]:
    """Times that are not plainly a start and an end in seconds are refused, or a range would pass for its video."""
    plain = {place: _plain(name) for place, name in enumerate(header)}
    used = {plain[place] for place in filled}
    paired = {name for pair in _SPAN_PAIRS if pair <= used for name in pair}
    timed = [place for place in filled if plain[place] in paired or _SPAN.fullmatch(plain[place])]
    found = {
        side: [place for place, name in plain.items() if name == side]
        or [place for place, name in plain.items() if re.fullmatch(_IN_SECONDS.format(spellings), name)]
        or [place for place in timed if plain[place] in pair_names]
        for (side, spellings), pair_names in zip(_SIDES.items(), (("from", "in"), ("to", "out")), strict=True)
    }
    if all(len(places) == 1 for places in found.values()):
        return {side: places[0] for side, places in found.items()}
    if timed:
        raise PipelineError(
            f"{path} gives times in {name_some([header[place] for place in timed])}; give one column named start and "
            "one named end, in seconds, m:ss or h:mm:ss, or delete the columns to use the whole videos"
        )
    return {}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _guess(path: Path, role: str, header: list[str], columns: list[list[str]]) -> int | None:
    """The column that has another usual name for `role`."""
    places = [i for name in _SPELLINGS[role].split() for i, cell in enumerate(header) if _plain(cell) == name]
    if role == "path":

        def files_found(place: int) -> int:
            return sum(os.path.isfile(path.parent / name) for name in columns[place][:_PATHS_TRIED])  # noqa: PTH113

        return max(places, key=files_found)
    places = [place for place in places if any(columns[place])]
    if role == "split":  # a subset need not be a side
        places = [place for place in places if any(cell.casefold() in SPLIT_NAMES for cell in columns[place])]
    # A class's name and its number say the same.
    combinations = set(zip(*(columns[place] for place in places), strict=True))
    if any(len(set(columns[place])) < len(combinations) for place in places):
        rivals = " or ".join(repr(header[place]) for place in places)
        raise PipelineError(f"{path}: the {role} could be in {rivals}; rename the column that you mean to {role}")
    return next(iter(places), None)


def _check_spelling(path: Path, role: str, names: list[str]) -> None:
    """Ignoring "gruop" would let a group fall on both sides of the split. An age group is another thing."""
    if role == "group":
        names = [
            name for name in names if name.startswith(role) or (abs(len(name) - len(role)) < 2 and name != "ground")
        ]
    if close := [name for name in names if role in name] + difflib.get_close_matches(role, names, cutoff=0.75):
        raise PipelineError(f"{path} has a column {close[0]!r} but none named {role}; rename it, or add {role}")
