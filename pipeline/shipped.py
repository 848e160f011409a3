"""Files from the top of the repository that ship with the code."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def shipped_path(name: str) -> Path:
    """A wheel carries them inside this package; a checkout has them beside it."""
    packaged = _PACKAGE / "_shipped"
    return (packaged if packaged.is_dir() else _PACKAGE.parent) / name
