"""What to run of a checkout, and what is known about the tests that fail."""

from __future__ import annotations

import dataclasses
import fnmatch
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from plsim import _core

_KNOWN = Path(__file__).parent / "suites"


@dataclasses.dataclass(frozen=True)
class Run:
    """One file of tests, or one notebook, on one chip."""

    file: str
    chip: str
    devices: int = 1
    sample: int | None = None  # so many tests, chosen by a hash of their names

    def __post_init__(self) -> None:
        object.__setattr__(self, "chip", _core.chip_named(self.chip).name)
        if self.sample is not None and self.sample < 1:
            raise ValueError(f"a sample must be a whole number from 1 on, not {self.sample}")


@dataclasses.dataclass(frozen=True)
class Verdict:
    """Why some tests fail: those that fit the shell pattern `test` and the regex `message`."""

    cause: str
    test: str = "*"
    message: str = ""
    left_out: bool = False  # they need a kind of core that plsim does not have, and do not count

    def fits(self, test: str, message: str) -> bool:
        return fnmatch.fnmatchcase(test, self.test) and bool(re.search(self.message, message))


@dataclasses.dataclass(frozen=True)
class Suite:
    runs: Sequence[Run] = ()
    verdicts: Sequence[Verdict] = ()
    warn: Sequence[str] = ()
    deselect: Sequence[str] = ()  # shell patterns for the names of tests
    skip_init: Sequence[str] = ()  # packages whose __init__.py is not run
    mock: Sequence[str] = ()  # modules that are replaced by mocks, with all below them
    select: Sequence[str] = ("*",)  # shell patterns, of which a test must fit one
    unskip: Sequence[str] = ()  # the reasons of skip marks that are ignored


def known_names() -> list[str]:
    return sorted(path.stem for path in _KNOWN.glob("*.toml"))


def load(name: str) -> Suite:
    """`name` is that of a suite that plsim knows, or the path of a TOML file."""
    is_known = name.strip().lower() in known_names()
    path = _KNOWN / f"{name.strip().lower()}.toml" if is_known else Path(name)
    if not path.is_file():
        raise ValueError(f"{name!r} is no file, nor one of the suites {', '.join(known_names())}")
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        runs = [Run(**each) for each in table.pop("runs", ())]
        verdicts = [Verdict(**each) for each in table.pop("verdicts", ())]
        for verdict in verdicts:
            re.compile(verdict.message)
        return Suite(runs, verdicts, **table)
    except (ValueError, TypeError, re.error) as error:
        raise ValueError(f"{path}: {error}") from None
