"""Copies the arrays of each launch to the host, whichever backend has run it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from plsim import _core
from plsim._jax import ffi_call
from plsim._jax.private import callback, core, mlir, pallas_core

# What was compiled without this must not be reused, nor the other way round.
_captured_in_cache_keys = jax.make_user_context()


@dataclasses.dataclass(frozen=True)
class Arrival:
    """One device's part in a launch."""

    chip: str
    kernel: ffi_call.Kernel
    mesh_size: int
    device: int
    inputs: Sequence[np.ndarray[Any, Any]]
    outputs: Sequence[np.ndarray[Any, Any]]


_listeners: list[Callable[[Arrival | str], None]] = []


@contextlib.contextmanager
def listening(listener: Callable[[Arrival | str], None]) -> Iterator[None]:
    """XLA's threads call `listener`, in the order of each device's launches.

    For a launch whose arrays cannot be had, it gets the reason.
    """
    _listeners.append(listener)
    _captured_in_cache_keys.set_global(True)
    try:
        yield
    finally:
        _listeners.remove(listener)
        _captured_in_cache_keys.set_global(True if _listeners else None)


def attach(
    chip: _core.Chip, ctx: Any, kernel: ffi_call.Kernel, args: Sequence[Any], results: Sequence[Any]
) -> None:
    """Adds a host callback after a launch that has just been lowered."""
    if not _listeners:
        return
    avals = [*ctx.avals_in, *ctx.avals_out]
    if chip.is_tpu and any(jnp.issubdtype(x.dtype, pallas_core.semaphore_dtype) for x in avals):
        return attach_excuse(ctx, f"`{kernel.name}` shares a semaphore with another launch")
    avals = list(map(ffi_call._plain, avals))
    passed = [aval.update(dtype=ffi_call._passed_dtype(aval.dtype, kernel)) for aval in avals]
    dtypes = [kernel.boolean_storage if aval.dtype == np.bool_ else aval.dtype for aval in avals]
    conversions = zip([*args, *results], avals, passed, strict=True)
    operands = [ffi_call._converted(ctx, *each) for each in conversions]
    mesh_size, count = ffi_call.mesh_size(ctx), len(args)

    def arrival(device: Any, *buffers: Any) -> Arrival:
        arrays = [np.array(data).view(dtype) for data, dtype in zip(buffers, dtypes, strict=True)]
        return Arrival(chip.name, kernel, mesh_size, int(device), arrays[:count], arrays[count:])

    _call_host(ctx, arrival, operands, passed)


def attach_excuse(ctx: Any, reason: str) -> None:
    _call_host(ctx, lambda device: reason, [], [])


def _call_host(
    ctx: Any, event: Callable[..., Arrival | str], operands: list[Any], avals: list[Any]
) -> None:
    """Unlike io_callback, this runs no JAX on XLA's threads, which can starve a small pool."""

    def tell(*buffers: Any) -> tuple[()]:
        happened = event(*buffers)
        for listener in list(_listeners):
            listener(happened)
        return ()

    avals = [core.ShapedArray((), np.int32), *avals]
    _, token, _ = callback.emit_python_callback(
        ctx.replace(avals_in=avals, avals_out=[]),
        tell,
        (ctx.tokens_out or ctx.tokens_in).get(ffi_call.LAUNCH_EFFECT),
        [ffi_call.device_index(ctx), *operands],
        avals,
        [],
        has_side_effect=True,
        sharding=callback._callback_op_sharding(ctx.module_context.axis_context, None, []),
    )
    pass_on(ctx, token)


def pass_on(ctx: Any, token: Any) -> None:
    """Makes the next launch wait for `token`."""
    if ffi_call.LAUNCH_EFFECT in ctx.tokens_in.effects():
        ctx.tokens_out = ctx.tokens_in.update_tokens(mlir.TokenSet({ffi_call.LAUNCH_EFFECT: token}))
