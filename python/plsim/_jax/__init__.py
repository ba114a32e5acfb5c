"""The JAX front end. Nothing outside this package touches JAX's private modules."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from plsim import _core
from plsim._jax import (
    debug_checks,
    devices,
    executions,
    ffi_call,
    following,
    kernel_lines,
    launches,
    names,
    outer_math,
    wrapped_names,
)
from plsim._jax.executions import Attendant, forget_failures, has_started, wait_for_launches
from plsim._jax.private import source_info_util

__all__ = ["forget_failures", "has_started", "simulating", "wait_for_launches"]

# Some patches stand between the frames of a kernel, and must not be taken for its lines.
source_info_util.register_exclusion(os.path.dirname(__file__))

_active = contextlib.ExitStack()
_blocks: list[tuple[_core.Chip, str, Attendant]] = []


def _patch_for_innermost_block() -> None:
    _active.close()
    if not _blocks:
        return
    chip, arithmetic, attendant = _blocks[-1]
    with contextlib.ExitStack() as patches:
        devices.pretend(patches, chip)
        cache_key = f"{chip.name}, outer math of the {arithmetic}"
        launches.intercept(patches, chip, cache_key, attendant.before_launch)
        following.install(patches, chip.is_tpu)
        debug_checks.turn_on(patches)
        kernel_lines.keep(patches)
        executions.attend(patches, attendant)
        names.keep(patches)
        wrapped_names.keep(patches)
        if arithmetic == "chip":
            outer_math.use_the_chips(patches, chip)
        _active.push(patches.pop_all())


@contextlib.contextmanager
def simulating(chip: _core.Chip, outer_math: str, attendant: Attendant) -> Iterator[None]:
    """Makes JAX's CPU devices stand for `chip`, and then puts everything back."""
    ffi_call.register_targets()
    _blocks.append((chip, outer_math, attendant))
    try:
        _patch_for_innermost_block()
        yield
    finally:
        _blocks.pop()
        _patch_for_innermost_block()
