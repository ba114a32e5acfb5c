"""Runs generated kernels until enough agree, or shrinks the first that does not."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import itertools
import linecache
import warnings
from collections.abc import Callable
from typing import Any

import hypothesis
import jax

from plsim import _core
from plsim.errors import KernelWarning, Unsupported
from plsim.fuzzing import gpu_kernels, oracle, tpu_kernels
from plsim.fuzzing.program import Case
from plsim.golden import backends
from plsim.golden.differential import differential
from plsim.simulation import simulate

_FILE_NAME = "<fuzzed kernel>"
_MAX_DEVICES = 4
_ROUND = 250  # kernels, after which Hypothesis and JAX forget what they have kept


class Disagreement(AssertionError):
    """`source` is the smallest file found that shows it; `plsim run` runs that."""

    def __init__(self, reason: str, source: str, devices: int) -> None:
        super().__init__(reason, source, devices)
        self.reason, self.source, self.devices = reason, source, devices

    def __str__(self) -> str:
        return f"{self.reason}\n\n{self.source}"


@dataclasses.dataclass
class Tally:
    """Counts distinct kernels. Those `skipped` are the ones that the other backend cannot run."""

    agreed: int = 0
    skipped: int = 0
    is_shrinking: bool = False
    features: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


class _Trials:
    def __init__(self, chip: str, against: str, settings: dict[str, Any]) -> None:
        self.tally = Tally()
        self._chip, self._against, self._settings = chip, against, settings
        self._reasons: dict[bytes, str | None] = {}

    def reason(self, case: Case) -> str | None:
        """Why the two sides disagree on `case`, if they do."""
        key = hashlib.sha256(case.source.encode()).digest()
        if key not in self._reasons:
            try:
                was_compared = self._compare(case)
            except Exception as error:  # a legal kernel must meet no error of any kind
                self._reasons[key] = f"{type(error).__name__}: {error}"
                self.tally.is_shrinking = True
            else:
                self._reasons[key] = None
                self._count(case, was_compared)
        return self._reasons[key]

    def _count(self, case: Case, was_compared: bool) -> None:
        if self.tally.is_shrinking:
            return
        self.tally.agreed += was_compared
        self.tally.skipped += not was_compared
        self.tally.features.update(case.features if was_compared else ())

    def _compare(self, case: Case) -> bool:
        linecache.cache[_FILE_NAME] = (0, None, case.source.splitlines(True), _FILE_NAME)
        file: dict[str, Any] = {"__name__": "fuzzed"}
        exec(compile(case.source, _FILE_NAME, "exec"), file)
        if not backends.is_hardware(self._against):
            with warnings.catch_warnings():
                warnings.simplefilter("error", KernelWarning)
                with simulate(self._chip, **self._settings):
                    outputs = file["run"](*file["inputs"]())
            oracle.assert_same(outputs, file["reference"](*file["inputs"]()))
        if self._against == "numpy":
            return True
        try:
            options = {"chip": self._chip, "against": self._against, **self._settings}
            differential(file["run"], *file["inputs"](), **options)
        except (Unsupported, jax.errors.JaxRuntimeError):
            return False
        return True


def campaign(
    chip: str,
    *,
    count: int = 100,
    seed: int = 0,
    against: str = "numpy",
    schedules: int = 1,
    progress: Callable[[Tally], object] = lambda tally: None,
) -> Tally:
    """Tries `count` distinct kernels, on up to four of JAX's devices.

    `against` is "numpy", for the reference that is generated with each kernel, or a backend.
    Raises Disagreement, also for a finding or a warning, since the kernels are legal.
    """
    against = against.strip().lower()
    if against not in ("numpy", *backends.NAMES):
        raise ValueError(f"fuzzing goes against numpy or {', '.join(backends.NAMES)}")
    if count < 1:
        raise ValueError(f"count must be a whole number from 1 on, not {count}")
    settings = {"seed": seed, "schedules": schedules}
    simulate(chip, seed=seed, schedules=schedules)  # it judges them
    known = _core.chip_named(chip)
    if backends.is_hardware(against):
        backends.backend_named(against)
        backends.backend_named("tpu" if known.is_tpu else "gpu")  # it must be of the chip's family
    kernels = tpu_kernels if known.is_tpu else gpu_kernels
    cases = kernels.cases(min(jax.device_count(), _MAX_DEVICES), against == "interpreter")
    trials = _Trials(chip, against, settings)

    def left() -> int:
        return count - trials.tally.agreed - trials.tally.skipped

    def agrees(case: Case) -> None:
        if left() == 0:
            return
        reason = trials.reason(case)
        progress(trials.tally)
        if reason is not None:
            raise Disagreement(reason, case.source, case.devices)

    quiet = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=_ROUND,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    for number in itertools.count():
        wanted = hypothesis.settings(quiet, max_examples=min(_ROUND, left() + 10))
        given: Any = hypothesis.given(cases)
        hypothesis.seed(f"{seed} {number}")(wanted(given(agrees)))()
        if left() == 0:
            break
        jax.clear_caches()
    return trials.tally
