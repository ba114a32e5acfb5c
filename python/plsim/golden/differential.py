"""`plsim.differential`: the same launches on plsim and on another backend."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from plsim.errors import Unsupported
from plsim.golden import backends, sources, verdicts
from plsim.golden.recording import Recording
from plsim.golden.verdicts import Rules, Verdict, check
from plsim.simulation import simulate


def differential(
    fn: Callable[..., Any],
    *args: Any,
    chip: str | None = None,
    against: str,
    rtol: float | None = None,
    atol: float | None = None,
    ulp: float | None = None,
    **settings: Any,
) -> list[Verdict]:
    """Runs `fn(*args)` on another backend, and each of its launches on plsim with the same inputs.

    Args:
      chip: as for `simulate`. On hardware, it is the accelerator's unless given.
      against: "interpreter", "tpu", "gpu", "hardware" (either of those two) or "plsim".
      rtol, atol, ulp: replace the default tolerance, where the claim is not bit for bit.
      settings: those of `simulate`.

    Returns:
      A verdict for each launch.

    Raises:
      KernelError: if results differ (then it is a `plsim.golden.Mismatch`), or a kernel has a bug.
      Unsupported: if either side cannot run a kernel.
      ValueError: for bad arguments, with no accelerator, or if `fn` launches no kernel.
    """
    import jax

    rules, recording = Rules(rtol=rtol, atol=atol, ulp=ulp), Recording()
    for block in blocks_against(against, chip, settings, recording):
        with block:
            jax.block_until_ready(fn(*args))
    found = list(check_recorded(recording, rules))
    verdicts.insist(found)
    if recording.left_out:
        raise Unsupported("\n".join(recording.left_out))
    if not found:
        raise ValueError("the function launched no Pallas kernel, so nothing was compared")
    return found


def blocks_against(
    against: str, chip: str | None, settings: dict[str, Any], recording: Recording
) -> list[contextlib.AbstractContextManager[object]]:
    """The blocks to run the user's code in, once each."""
    backend = backends.backend_named(against, chip, **settings)
    if not isinstance(backend, backends.Interpreter):
        return [backend.running(recording)]
    # plsim goes first: it reports a deadlock, in which the interpreter would wait for ever.
    backends.refuse_inside_simulate()
    return [simulate(backend.chip, **settings), backend.running(recording)]


def check_recorded(recording: Recording, rules: Rules) -> Iterator[Verdict]:
    for name, golden in recording.goldens.items():
        # It has just run, so there is no edit to look for.
        here = dataclasses.replace(golden, ir=sources.local(golden.ir), sources=[])
        yield check(here, rules, name=Path(name).stem)
