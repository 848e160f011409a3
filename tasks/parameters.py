"""Parameters that refuse what Luigi would pass over in silence."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import luigi

Value = TypeVar("Value")


class _Once(argparse.Action):
    """Luigi takes an empty value, such as cron's unset variable, for the default, and keeps only the last of two."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: str | None = None) -> None:
        if not value.strip():
            parser.exit(2, f"error: {flag} is empty; give it a value or leave it out\n")
        if getattr(namespace, self.dest) is not None:
            parser.exit(2, f"error: {flag} is given twice; keep one\n")
        try:
            self.const(value)
        except ValueError:
            parser.exit(2, f"error: {flag} is {value!r}; give a {'whole ' * (self.const is int)}number\n")
        setattr(namespace, self.dest, value)


class Flag(luigi.Parameter[Value | None]):
    """An optional value of one type."""

    def __init__(self, kind: Callable[[Any], Value], description: str, *, significant: bool = True) -> None:
        self._kind = kind
        super().__init__(default=None, description=description, significant=significant)

    def parse(self, text: str) -> Any:
        return self.normalize(text) if text else None

    def serialize(self, value: Any) -> str:
        return "" if value is None else str(value)

    def normalize(self, value: Any) -> Any:
        if value is None:
            return None
        return Path(value).expanduser().resolve() if self._kind is Path else self._kind(value)

    def _warn_on_wrong_param_type(self, param_name: str, param_value: Any) -> None:
        """`normalize` has converted it."""

    def _parser_kwargs(self, param_name: str, task_name: str | None = None) -> dict[str, Any]:  # type: ignore[override]
        return super()._parser_kwargs(param_name, task_name) | {"action": _Once, "const": self._kind}
