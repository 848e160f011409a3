"""The shipped settings files. Help lists them, so this imports nothing that takes time."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the presets inside this package; a checkout has them beside it.
CONFIG_FOLDER = _PACKAGE / "config" if (_PACKAGE / "config").is_dir() else _PACKAGE.parent / "config"
PRESETS = {file.stem: file for file in sorted(CONFIG_FOLDER.glob("*.toml"))}


def purpose_of(preset: str) -> str:
    """The comment that its file starts with."""
    return PRESETS[preset].read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
