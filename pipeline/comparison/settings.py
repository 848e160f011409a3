"""The grid that `Compare` fills."""

from pipeline.modalities.base import Section


class Comparison(Section):
    pass
