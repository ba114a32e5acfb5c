"""Which findings are only warnings: `KIND`, `KIND:kernel=PATTERN` or `KIND:file=PATTERN`."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from plsim import _core


class WarnRule(NamedTuple):
    kind: str
    kernel: str = ""
    file: str = ""


def parse_rule(text: str) -> WarnRule:
    if not isinstance(text, str):
        raise ValueError(f"a warn rule is a string such as 'uninitialized', not {text!r}")
    # A plain copy of the package keeps the rule whole, for the plsim that checks its recordings.
    return WarnRule(*_core.parse_warn_rule(text)) if _core.is_compiled else WarnRule(text)


def parse_rules(rules: str | Iterable[str]) -> list[WarnRule]:
    return [parse_rule(rule) for rule in ([rules] if isinstance(rules, str) else rules)]


def project_rules(start: Path) -> list[WarnRule]:
    """The rules under [tool.plsim] in the nearest pyproject.toml from `start` upward."""
    candidates = (folder / "pyproject.toml" for folder in (start, *start.parents))
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        return []
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("plsim", {})
        if unknown := sorted(set(table) - {"warn"}):
            raise ValueError(f"[tool.plsim] has no setting {unknown[0]!r}; it has only 'warn'")
        return parse_rules(table.get("warn", ()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
