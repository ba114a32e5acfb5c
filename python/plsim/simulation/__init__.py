"""`simulate`, and the block that it opens."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from plsim import _core
from plsim.simulation import warn_rules
from plsim.simulation.block import Insight, Simulation

__all__ = ["DEFAULT_MAX_STEPS", "Simulation", "simulate"]

DEFAULT_MAX_STEPS = 100_000_000
_ALL_SCHEDULES = 0


def _whole_number(name: str, value: Any, lowest: int, alternative: str = "") -> int:
    with contextlib.suppress(TypeError):
        if lowest <= (number := operator.index(value)) < 2**63:
            return number
    raise ValueError(f"{name} must be {alternative}a whole number from {lowest} on, not {value!r}")


def simulate(
    chip: str,
    *,
    seed: int = 0,
    schedules: int | Literal["all"] = 1,
    warn: str | Iterable[str] = (),
    strict: bool = False,
    check: bool = True,
    policy: str = "random",
    replay: str | None = None,
    patience: float = 60.0,
    trace: bool = False,
    max_steps: int = DEFAULT_MAX_STEPS,
    outer_math: Literal["chip", "cpu"] = "chip",
    refusals: Literal["warning", "error"] = "warning",
    debug_nans: bool = False,
    debug_infs: bool = False,
    counters: bool = False,
    coverage: bool = True,
) -> Simulation:
    """Simulates every Pallas kernel that is launched inside a `with` block or decorated function.

    Args:
      chip: "tpu-v4", "tpu-v5e", "tpu-v5p", "tpu-v6e", "tpu-7x", "h100", "h200" or "b200".
      seed: fixes every choice that the hardware leaves open.
      schedules: how many schedules to try for each launch, or "all".
      warn: findings to report as warnings: "KIND", "KIND:kernel=NAME" or "KIND:file=PATH".
      strict: follow the PTX that JAX emits rather than its docs, and assume no order of DMAs.
      check: if false, report only deadlocks, failed assertions and out-of-bounds accesses.
      policy: of the first schedule: "random", "priority", "earliest", "latest" or "lockstep".
      replay: the `schedule` of a finding, to run the kernel under exactly that schedule.
      patience: seconds that a device waits for the others to launch a kernel that communicates.
      trace: keep each launch's inputs, so that `report()` can show what it did.
      max_steps: a loop that takes more steps than this is reported as a deadlock.
      outer_math: whose matrix products and elementary functions the code outside kernels gets.
      refusals: what it is if the TPU compiler is known to refuse something in a kernel.
      debug_nans: report a NaN in an output, with the op that made it; so does `jax_debug_nans`.
      debug_infs: the same for an infinity, and `jax_debug_infs`.
      counters: count what each line does, for `line_counters`.
      coverage: if coverage.py is running, have it count a kernel's lines only if they ran.

    Raises:
      KernelError: by the end of the block, if a kernel has a bug.
      Unsupported: if plsim cannot simulate a kernel.
      ValueError: for bad arguments.
      InternalError: if plsim has a bug.
    """
    if not isinstance(chip, str):
        raise ValueError(f'chip must be a name, as in simulate("tpu-v5e"), not {chip!r}')
    if not 0 < patience < 1e6:
        raise ValueError(f"patience must be a number of seconds below a million, not {patience!r}")
    arithmetic = str(outer_math).strip().lower()
    if arithmetic not in ("chip", "cpu"):
        raise ValueError(f'outer_math must be "chip" or "cpu", not {outer_math!r}')
    severity = str(refusals).strip().lower()
    if severity not in ("warning", "error"):
        raise ValueError(f'refusals must be "warning" or "error", not {refusals!r}')
    exhaustive = isinstance(schedules, str) and schedules.strip().lower() == "all"
    count = _ALL_SCHEDULES if exhaustive else _whole_number("schedules", schedules, 1, '"all" or ')
    settings = {
        "seed": _whole_number("seed", seed, 0),
        "policy": str(policy),
        "schedules": count,
        "replay": None if replay is None else str(replay),
        "warn": warn_rules.parse_rules(warn) + warn_rules.project_rules(Path.cwd()),
        "strict": bool(strict),
        "check": bool(check),
        "patience": float(patience),
        "max_steps": _whole_number("max_steps", max_steps, 1),
        "refusals_are_errors": severity == "error",
    }
    insight = Insight(bool(debug_nans), bool(debug_infs), bool(counters), bool(coverage))
    return Simulation(_core.chip_named(chip), settings, bool(trace), arithmetic, insight)
