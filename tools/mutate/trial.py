"""Runs a program, or a recorded launch, with each mutant in place of its kernel."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import random
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal

import jax
import numpy as np

import plsim
from plsim import _core
from plsim._jax import ffi_call
from plsim.golden import Golden, rerun
from tools.mutate.mutants import Mutant, mutants_of

Program = Callable[[], Any]
Edit = tuple[str, str]  # a kernel's IR, and what takes its place
SCHEDULES = 8
_VARIES = "schedule-dependent"
_OF_THE_COMPILER = ("misaligned", "compiler-refusal")


class NotCorrect(Exception):
    """The program fails before any mutation."""


@dataclasses.dataclass(frozen=True)
class Verdict:
    # "found" is an error in one schedule, and "found later" in one of SCHEDULES.
    # The last three have no finding: results that vary with the schedule, the same other results
    # in all, and the original's in all.
    name: Literal["found", "found later", "warned", "missed", "wrong", "silent"]
    kinds: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Subject:
    chip: str
    run: Callable[[Edit | None], Any]
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_program(cls, chip: str, program: Program) -> Subject:
        def run(edit: Edit | None) -> Any:
            with contextlib.ExitStack() as stack:
                if edit:
                    stack.enter_context(ffi_call.substituted(_core.chip_named(chip), *edit))
                return jax.block_until_ready(program())

        return cls(chip, run)

    @classmethod
    def of_launch(cls, golden: Golden) -> Subject:
        def run(edit: Edit | None) -> Any:
            return rerun(dataclasses.replace(golden, ir=edit[1]) if edit else golden)

        return cls(golden.chip, run, golden.simulate_settings())


@dataclasses.dataclass(frozen=True)
class _Outcome:
    sim: plsim.Simulation
    result: list[bytes] | Exception

    def kinds(self, severity: str, beyond: _Outcome | None = None) -> set[str]:
        def found(sim: plsim.Simulation) -> set[tuple[str, ...]]:
            findings = (each for each in sim.findings if each.severity == severity)
            return {(each.kind, each.message, *map(str, each.locations)) for each in findings}

        return {kind for kind, *_ in found(self.sim) - (found(beyond.sim) if beyond else set())}


def _run(subject: Subject, edit: Edit | None, schedules: int) -> _Outcome:
    sim = plsim.simulate(subject.chip, **subject.settings, schedules=schedules)
    try:
        with warnings.catch_warnings(action="ignore"), sim:
            arrays = jax.tree.leaves(subject.run(edit))
            return _Outcome(sim, [np.asarray(array).tobytes() for array in arrays])
    except (plsim.KernelError, AssertionError) as error:
        return _Outcome(sim, error)


def _judge(subject: Subject, edit: Edit, clean: _Outcome) -> Verdict:
    if kinds := _run(subject, edit, 1).kinds("error"):
        return Verdict("found", tuple(sorted(kinds)))
    outcome = _run(subject, edit, SCHEDULES)
    errors, warned = outcome.kinds("error"), outcome.kinds("warning", beyond=clean)
    # Comparing schedules is this tool's oracle, and so cannot count as finding the bug.
    if kinds := errors - {_VARIES}:
        return Verdict("found later", tuple(sorted(kinds)))
    if warned.difference(_OF_THE_COMPILER):
        return Verdict("warned", tuple(sorted(warned)))
    if errors:
        return Verdict("missed")
    return Verdict("silent" if outcome.result == clean.result else "wrong")


def _sample(ir: str, per_line: int) -> Iterator[Mutant]:
    """An unrolled loop repeats a line; this keeps its first, its last and some between."""
    alike = collections.defaultdict(list)
    for mutant in mutants_of(ir):
        alike[mutant].append(mutant)
    for group in alike.values():
        for index in np.unique(np.linspace(0, len(group) - 1, per_line).round().astype(int)):
            yield group[index]


def _shuffled(mutants: Iterator[Mutant]) -> Iterator[Mutant]:
    """The changes take turns, or shifts would crowd out the rest."""
    by_change = collections.defaultdict(list)
    for mutant in mutants:
        by_change[mutant.change].append(mutant)
    for group in by_change.values():
        random.Random(0).shuffle(group)
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_change.values())))


def verdicts(
    subject: Subject, per_line: int, per_kernel: int | None = None
) -> Iterator[tuple[Mutant, Verdict]]:
    clean = _run(subject, None, SCHEDULES)
    if isinstance(clean.result, Exception):
        raise NotCorrect(str(clean.result))

    def of_kernel(ir: str) -> Iterator[tuple[Mutant, Verdict]]:
        mutants = _sample(ir, per_line)
        for mutant in _shuffled(mutants) if per_kernel else mutants:
            text = mutant.ir()
            if text and "assertion" in _run(subject, (ir, mutant.probe()), 1).kinds("error"):
                yield mutant, _judge(subject, (ir, text), clean)

    for ir in dict.fromkeys(launch.ir for launch in clean.sim.launches):
        yield from itertools.islice(of_kernel(ir), per_kernel)
