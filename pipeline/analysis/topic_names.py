"""Names for a pile's topics: what their clips have, and the others lack."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from pipeline.stages.names import NameModel
from pipeline.stages.workspace import Workspace

# In standard deviations above everyday things: how well a name fits its topic, how much better than it fits the other
# clips, and how far a second name may trail the first.
_LEAST_FIT, _LEAST_LEAD, _CLOSE = 3.0, 1.75, 0.3
_MOST_THINGS = 2


def things_shown(workspace: Workspace, embeddings: np.ndarray, members: Sequence[np.ndarray]) -> list[list[str]]:
    """For each topic's rows of X-CLIP's `embeddings`, the best first. Most of its clips must have a picture."""
    things = _things()
    fits, is_seen = NameModel.of(workspace, things, things).match(embeddings), embeddings.any(axis=1)
    totals = fits.sum(axis=0)

    def shown_in(rows: np.ndarray) -> list[str]:
        inside = np.median(fits[rows], axis=0)
        outside = (totals - fits[rows].sum(axis=0)) / max(1, is_seen.sum() - is_seen[rows].sum())
        scores = np.where(inside - outside >= _LEAST_LEAD, inside, 0)
        least = max(_LEAST_FIT, scores.max() - _CLOSE)
        return [things[index] for index in np.argsort(-scores)[:_MOST_THINGS] if scores[index] >= least]

    return list(map(shown_in, members))


def _things() -> list[str]:
    folder = files("pipeline.modalities.pretrained")
    return [line for name in ("everyday.txt", "things.txt") for line in (folder / name).read_text("utf-8").splitlines()]
