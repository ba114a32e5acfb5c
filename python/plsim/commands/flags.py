"""The settings of `simulate` as flags, for both the `plsim` command and pytest."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

_MAX_DEVICES = 1024
_SETTINGS = (
    "seed",
    "schedules",
    "policy",
    "replay",
    "warn",
    "strict",
    "check",
    "max_steps",
    "outer_math",
    "refusals",
    "debug_nans",
    "debug_infs",
    "coverage",
)


def _schedules(text: str) -> int | str:
    """`simulate` judges the value, so that all callers give one message."""
    try:
        return int(text)
    except ValueError:
        return text


def _devices(text: str) -> int:
    if text.strip().isdecimal() and 1 <= int(text) <= _MAX_DEVICES:
        return int(text)
    raise argparse.ArgumentTypeError(f"expected a number from 1 to {_MAX_DEVICES}, not {text!r}")


def add_flags(add: Callable[..., object], prefix: str) -> None:
    """Declares the flags through argparse's `add_argument` or pytest's `addoption`."""

    def flag(name: str, help: str, **details: Any) -> None:
        dest = f"plsim_{name.removeprefix('no-').replace('-', '_')}"
        add(f"{prefix}{name}", dest=dest, default=None, help=help, **details)

    flag("devices", "how many devices JAX has (default 1)", type=_devices, metavar="N")
    flag("seed", "fixes every choice that hardware leaves open (default 0)", type=int, metavar="N")
    flag("schedules", "how many to try per launch (default 1)", type=_schedules, metavar="N|all")
    flag(
        "policy",
        "of the first schedule: random (default), priority, earliest, latest or lockstep",
        metavar="NAME",
    )
    flag("max-steps", "of one loop, before it counts as endless", type=int, metavar="N")
    flag(
        "outer-math",
        "whose matrix products and elementary functions code outside kernels gets (default chip)",
        metavar="chip|cpu",
    )
    flag(
        "refusals",
        "what it is if the TPU compiler is known to refuse a kernel (default warning)",
        metavar="warning|error",
    )
    flag("replay", "run the schedule that a finding names", metavar="SCHEDULE")
    flag(
        "warn",
        "make KIND, KIND:kernel=PATTERN or KIND:file=PATTERN a warning; repeatable",
        action="append",
        metavar="RULE",
    )
    flag(
        "strict", "follow the PTX that JAX emits, and assume no order of DMAs", action="store_true"
    )
    flag(
        "no-check",
        "report only deadlocks, failed assertions and out-of-bounds accesses",
        action="store_false",
    )
    flag("debug-nans", "report a NaN in an output, with the op that made it", action="store_true")
    flag("debug-infs", "the same for an infinity", action="store_true")
    flag("no-coverage", "let coverage.py count a kernel's lines when traced", action="store_false")


def add_why(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--why",
        action="append",
        default=[],
        metavar="[LAUNCH:]REF[INDEX]",
        help="show how an element came by its last value; repeatable",
    )


def given_settings(flags: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments for `simulate`; it has the defaults for those left out."""
    values = {name: getattr(flags, f"plsim_{name}") for name in _SETTINGS}
    return {name: value for name, value in values.items() if value is not None}


def use_cpu_devices(count: int | None) -> None:
    """Works only before JAX's first computation."""
    import jax

    configure: Callable[[str, object], None] = jax.config.update
    configure("jax_platforms", "cpu")
    if count is not None:
        configure("jax_num_cpu_devices", count)
