"""Checking and comparing launches. The engine decides; this only holds what it says."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from plsim import _core
from plsim.errors import InternalError, KernelError, Unsupported
from plsim.golden.file import Golden
from plsim.results import Fidelity, FidelityNote, Finding, distinct
from plsim.simulation import warn_rules
from plsim.simulation.stopping import interruptibly

GoldenOrPath = Golden | str | os.PathLike[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rules:
    """How to judge. Giving any of `rtol`, `atol` and `ulp` replaces the default tolerance."""

    rtol: float | None = None
    atol: float | None = None
    ulp: float | None = None
    allow_changed_kernel: bool = False
    chip: str | None = None
    warn: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("rtol", "atol", "ulp"):
            value = getattr(self, name)
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a finite number from 0 on, not {value!r}")

    def for_engine(self) -> _core.GoldenRules:
        tolerance = (float(self.rtol or 0), float(self.atol or 0), float(self.ulp or 0))
        is_given = (self.rtol, self.atol, self.ulp) != (None, None, None)
        return _core.GoldenRules(
            tolerance if is_given else None,
            self.allow_changed_kernel,
            self.chip or "",
            warn_rules.parse_rules(self.warn),
        )


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What came of one launch. `details` is what `--json` writes for it."""

    code: int = dataclasses.field(repr=False)
    details: Mapping[str, Any]

    @classmethod
    def from_engine(cls, reply: tuple[int, bytes]) -> Verdict:
        return cls(reply[0], json.loads(reply[1].decode(errors="replace")))

    @property
    def outcome(self) -> str:
        """One of same, close, differs, changed, bug, bad-input, unsupported and internal-error."""
        return str(self.details["outcome"])

    @property
    def passed(self) -> bool:
        return self.outcome in ("same", "close")

    @property
    def findings(self) -> list[Finding]:
        launches = self.details["launches"]
        return distinct(Finding.from_json(each) for run in launches for each in run["findings"])

    @property
    def fidelity(self) -> Fidelity:
        """Of the ops that were simulated to reach the verdict."""
        notes = (note for launch in self.details["launches"] for note in launch["fidelity"])
        return Fidelity(tuple(dict.fromkeys(map(FidelityNote.from_json, notes))))

    def __str__(self) -> str:
        return str(self.details["text"])


class Mismatch(KernelError):
    """Results differ. `verdicts` holds the launches that failed."""

    def __init__(self, verdicts: Sequence[Verdict]) -> None:
        super().__init__([finding for verdict in verdicts for finding in verdict.findings])
        self.args = (verdicts,)
        self.verdicts = list(verdicts)

    def __str__(self) -> str:
        return "\n".join(map(str, self.verdicts))


def _for_engine(file: GoldenOrPath, name: str = "") -> Path | tuple[str, bytes]:
    return (name or file.kernel, file.to_bytes()) if isinstance(file, Golden) else Path(file)


def _verdict(
    judge: Callable[..., tuple[int, bytes]], files: Sequence[object], rules: Rules | None
) -> Verdict:
    given = (rules or Rules()).for_engine()
    return Verdict.from_engine(interruptibly(lambda: judge(*files, given), given.cancel))


def check(file: GoldenOrPath, rules: Rules | None = None, *, name: str = "") -> Verdict:
    """Simulates a recorded launch again, and compares its outputs with the recorded ones."""
    return _verdict(_core.check_golden, [_for_engine(file, name)], rules)


def compare(expected: GoldenOrPath, actual: GoldenOrPath, rules: Rules | None = None) -> Verdict:
    """Compares two recordings of one launch."""
    return _verdict(_core.compare_goldens, [_for_engine(expected), _for_engine(actual)], rules)


def unpaired(path: Path, reason: str) -> Verdict:
    return Verdict.from_engine(_core.unpaired_golden(path, reason))


def sum_up(verdicts: Iterable[Verdict]) -> tuple[str, int]:
    """A line for the user, and the exit code."""
    return _core.sum_up_goldens([verdict.code for verdict in verdicts])


def insist(verdicts: Sequence[Verdict]) -> None:
    """Raises Mismatch, ValueError, Unsupported or InternalError unless all have passed."""
    __tracebackhide__ = True
    failed = [verdict for verdict in verdicts if not verdict.passed]
    text = "\n".join(map(str, failed))
    errors = [None, Mismatch(failed), ValueError(text), Unsupported(text), InternalError(text)]
    if error := errors[sum_up(failed)[1]]:
        raise error
