"""Programs that launch, signal or write very often, and the code around kernels."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tools.workloads import Call

_TILE = np.zeros((8, 128), np.float32)
_TYPE = jax.ShapeDtypeStruct(_TILE.shape, _TILE.dtype)
_HBM = pl.BlockSpec(memory_space=pl.ANY)


def _repeated(step: Any, count: int, start: Any = _TILE) -> Call:
    return Call(lambda x: lax.fori_loop(0, count, lambda _, x: step(x), x), (start,))


def launches(count: int) -> Call:
    def add_one(x: Any, out: Any) -> None:
        out[...] = x[...] + 1

    return _repeated(pl.pallas_call(add_one, _TYPE), count)


def signals(count: int) -> Call:
    def kernel(x: Any, out: Any, semaphore: Any) -> None:
        pl.loop(0, count)(lambda _: pl.semaphore_signal(semaphore))
        pl.loop(0, count)(lambda _: pl.semaphore_wait(semaphore))
        out[...] = x[...]

    scratch = [pltpu.SemaphoreType.REGULAR]
    return Call(pl.pallas_call(kernel, _TYPE, scratch_shapes=scratch), (_TILE,))


def split_copies(count: int) -> Call:
    """One launch starts a DMA and returns its semaphore, and the next one waits."""

    def start(x: Any, same_x: Any, out: Any, semaphore: Any) -> None:
        pltpu.make_async_copy(x, out, semaphore).start()

    def finish(x: Any, pending: Any, semaphore: Any, out: Any) -> None:
        pltpu.make_async_copy(x, pending, semaphore).wait()

    specs = _HBM, _HBM, pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
    types = _TYPE, _TYPE, pltpu.SemaphoreType.DMA(())
    first = pl.pallas_call(
        start, types, in_specs=[_HBM], out_specs=specs, input_output_aliases={0: 0}
    )
    second = pl.pallas_call(
        finish, _TYPE, in_specs=specs, out_specs=_HBM, input_output_aliases={1: 0}
    )
    return _repeated(lambda x: second(*first(x)), count)


def page_writes(pages: int, bits: int) -> Call:
    """A thousand launches each write one page of a cache."""

    def write(page: Any, cache: Any, out: Any) -> None:
        pltpu.sync_copy(page, out.at[0])

    cache = jnp.zeros((pages, 64, 128), f"int{bits}")
    call = pl.pallas_call(
        write, jax.typeof(cache), in_specs=[_HBM, _HBM], out_specs=_HBM, input_output_aliases={1: 0}
    )
    page = cache[0]
    return _repeated(lambda cache: call(page, cache), 1000, cache)


def _normal(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def outer_product(size: int) -> Call:
    return Call(lambda x: x @ x, (_normal(size, size),))


def outer_softmax(size: int) -> Call:
    return Call(jax.nn.softmax, (_normal(size, size),))
