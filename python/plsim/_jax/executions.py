"""Makes a call that launches kernels return only when they have ended.

JAX would return at once. But then nothing could wait for a launch whose thread has dropped its
results, and a later wait such as `np.asarray` could not be interrupted.
"""

from __future__ import annotations

import contextlib
import contextvars
import copy
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

import jax

from plsim._jax.ffi_call import LAUNCH_EFFECT
from plsim._jax.patching import set_attribute
from plsim._jax.private import api_util, config, dispatch, pxla, xla_bridge

T = TypeVar("T")

_COLLECTIVE = re.compile(r"all-(gather|reduce|to-all)|collective-|reduce-scatter")


class Attendant(Protocol):
    def before_launch(self) -> None:
        """May refuse it. It is called as a launch is lowered, and before a program runs."""

    def seeking(self, nans: bool, infinities: bool) -> contextlib.AbstractContextManager[None]:
        """Within it, such values in a launch's outputs are findings."""

    def attend(self, work: Callable[[], T], has_collectives: Callable[[], bool]) -> T:
        """Returns `work()`, which runs a program to its end."""


class _Results:
    def __init__(self, results: Any) -> None:
        self._results = results
        self._token = results.consume_token()
        with contextlib.suppress(RuntimeError):  # whoever reads the results gets it
            self._token.block_until_ready()

    def consume_token(self) -> Any:
        return self._token

    def __getattr__(self, name: str) -> Any:
        return getattr(self._results, name)


class _Executable:
    def __init__(self, executable: Any, attendant: Attendant) -> None:
        self._executable = executable
        self._attendant = attendant

    def execute_sharded(self, *args: Any, **options: Any) -> _Results:
        def has_collectives() -> bool:
            modules = self._executable.hlo_modules()
            return any(_COLLECTIVE.search(module.to_string()) for module in modules)

        return self._attendant.attend(
            lambda: _Results(self._executable.execute_sharded(*args, **options)), has_collectives
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executable, name)


def attend(patches: ExitStack, attendant: Attendant) -> None:
    call = pxla.ExecuteReplicated.__call__

    def attended_call(execute: Any, *args: Any) -> Any:
        if LAUNCH_EFFECT not in execute.ordered_effects:
            return call(execute, *args)
        attendant.before_launch()
        execute = copy.copy(execute)
        execute.xla_executable = _Executable(execute.xla_executable, attendant)
        try:
            with attendant.seeking(config.debug_nans.value, config.debug_infs.value):
                return call(execute, *args)
        finally:
            # The next program has nothing to wait for, and a failed token would fail it too.
            dispatch.runtime_tokens.current_tokens.pop(LAUNCH_EFFECT, None)

    set_attribute(patches, pxla.ExecuteReplicated, "__call__", attended_call)
    check = _without_recursion(api_util.maybe_recursive_nan_check)
    set_attribute(patches, api_util, "maybe_recursive_nan_check", check)


def _without_recursion(run_op_by_op: Callable[..., Any]) -> Callable[..., Any]:
    """JAX seeks a NaN's op by running a function without jit, but a kernel jits itself again."""
    under_way = contextvars.ContextVar[tuple[object, ...]]("under_way", default=())

    def guarded(error: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        code = getattr(function, "__code__", function)
        if code in under_way.get() and "pallas" in getattr(function, "__module__", ""):
            raise FloatingPointError(f"invalid value ({error.ty}) in the output of a kernel")
        token = under_way.set((*under_way.get(), code))
        try:
            return run_op_by_op(error, function, *args, **kwargs)
        finally:
            under_way.reset(token)

    return guarded


def has_started() -> bool:
    return bool(xla_bridge._backends)  # without JAX's lock, which a fork may leave taken


def wait_for_launches() -> None:
    """Waits for those that are not attended. Their failures are in the machine's records."""
    if not has_started():  # and a script may yet choose its devices
        return
    token = dispatch.runtime_tokens.current_tokens.pop(LAUNCH_EFFECT, None)
    # Only results show the launches that had no token.
    for pending in [*([] if token is None else [token]), *jax.live_arrays()]:
        with contextlib.suppress(RuntimeError):
            pending.block_until_ready()
    forget_failures()


def forget_failures() -> None:
    """JAX would raise them again at its next barrier, or as the process ends."""
    dispatch.runtime_tokens.output_runtime_tokens.clear()
