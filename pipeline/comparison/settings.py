"""The grid that `Compare` fills."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from pipeline.comparison.methods import METHODS
from pipeline.modalities.base import Section

Topics = Annotated[int, Field(ge=1, le=2000)]
Labels = Annotated[int, Field(ge=1)]


class Comparison(Section):
    table1_topics: tuple[Topics, ...] = Field((20, 30, 40, 50, 60), min_length=1)
    table1_methods: tuple[str, ...] = tuple(
        name for name, method in METHODS.items() if name != "Direct" and not method.needs_attributes
    )
    table2_topics: tuple[Topics, ...] = Field((60, 90, 120, 150, 180), min_length=1)
    table2_methods: tuple[str, ...] = tuple(name for name in METHODS if name not in ("MedLDA", "gClassRBM"))
    labels_per_class: tuple[Labels, ...] = Field((100, 10), min_length=1)
    draws: int = Field(5, ge=1, le=1000)

    @field_validator("table1_methods", "table2_methods")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        spellings = {name.casefold(): name for name in METHODS}
        if any(name.casefold() not in spellings for name in names):
            raise ValueError(f"choose from {', '.join(METHODS)}")
        return tuple(spellings[name.casefold()] for name in names)

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.table1_methods + self.table2_methods:
            raise ValueError("list a method in table1_methods or table2_methods")
        return self
