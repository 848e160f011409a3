"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Without "reassoc" and "arcp", vector and scalar lanes round alike, so results do not depend on a chunk's length.
kernel: Callable[[Callable[..., Any]], Any] = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "ninf", "nsz", "contract"}
)
