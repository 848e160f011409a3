"""LosslessCut's project file, .llc, which is JSON5. Its tables are read by `segments`."""

import math

from pydantic import BaseModel, Field, FiniteFloat

from pipeline.formats.annotations.base import Mark, Reading, Sheet
from pipeline.formats.annotations.source import Source

NAME = "LosslessCut"


class _Segment(BaseModel):
    start: FiniteFloat | None = None
    end: FiniteFloat | None = None
    name: str | None = None


class _Project(BaseModel):
    version: int = 1
    video: str | None = Field(None, alias="mediaFileName")
    segments: list[_Segment] = Field(alias="cutSegments", fail_fast=True)


def recognises(source: Source) -> bool:
    return isinstance(source.json, dict) and "cutSegments" in source.json


def read(source: Source) -> Reading:
    project, marks = source.checked(_Project, source.json, "the project"), []
    for segment in project.segments:
        start = segment.start or 0.0
        without_end = start if project.version > 1 else math.inf  # a marker, since version 2
        marks.append(Mark(start, without_end if segment.end is None else segment.end, segment.name or ""))
    return Reading([Sheet([project.video] if project.video else [], marks)])
