"""ActivityNet's JSON, in which THUMOS, HACS and many other data sets of ranges also come."""

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from pipeline.collection.entries import TEST, TRAIN, side_named
from pipeline.formats.annotations.base import Mark, Reading, Sheet
from pipeline.formats.annotations.source import Source

NAME = "ActivityNet"


class _Annotation(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    label: str
    segment: tuple[FiniteFloat, FiniteFloat]


class _Video(BaseModel):
    subset: str = ""
    annotations: list[_Annotation] = Field([], fail_fast=True)


def _database(source: Source) -> dict[str, object]:
    """MMAction2's files are the database alone."""
    match source.json:
        case {"database": dict(database)}:
            return database
        case dict(top) if all(isinstance(video, dict) and "annotations" in video for video in top.values()):
            return top
    return {}


def recognises(source: Source) -> bool:
    return bool(_database(source))


def read(source: Source) -> Reading:
    videos = {name: source.checked(_Video, video, f"video {name}") for name, video in _database(source).items()}
    labelled = {video.subset for video in videos.values() if video.annotations}
    sides, warnings = {video.subset: side_named(video.subset) for video in videos.values()}, []
    validation = [subset for subset in labelled if subset.casefold().startswith("val")]
    if validation and TEST not in map(sides.get, labelled) and TRAIN in map(sides.get, labelled - {*validation}):
        sides |= dict.fromkeys(validation, TEST)
        warnings.append(f"no test video has labels, so the subset {validation[0]} is the test side")
    warnings += [
        f"the subset {subset} is neither train nor test" for subset, side in sides.items() if subset and not side
    ]
    sheets = [
        # Downloads are named v_<id>. A video with no annotations has had them withheld.
        Sheet([name, f"v_{name}", name.removeprefix("v_")], marks, sides[video.subset], is_reviewed=bool(marks))
        for name, video in videos.items()
        for marks in [[Mark(*each.segment, each.label) for each in video.annotations]]
    ]
    return Reading(sheets, warnings=warnings)
