"""Look, as a frozen pretrained image network sees it. Only a run that uses it needs the `pretrained` extra."""

from pipeline.modalities.pretrained.modality import Pretrained

__all__ = ["Pretrained"]
