"""Programs that launch, signal or write very often, and the code around kernels."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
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


def gpu_pollers(blocks: int) -> Call:
    """Each block spins until all before it have signalled."""

    def kernel(x: Any, out: Any) -> None:
        turn, me = pl.get_global(plgpu.SemaphoreType.REGULAR), lax.axis_index("block")
        lax.while_loop(lambda seen: seen < me, lambda _: pl.semaphore_read(turn), jnp.int32(0))
        out[me] = x[0]
        pl.semaphore_signal(turn)

    out = jax.ShapeDtypeStruct((blocks, 128), np.float32)
    return Call(plgpu.kernel(kernel, out_type=out, grid=(blocks,), grid_names=("block",)), (_TILE,))


def ring_shift(steps: int) -> Call:
    """Each device sends its tiles to the next, one by one."""

    def kernel(x: Any, out: Any, sent: Any, received: Any) -> None:
        peer = {"x": (lax.axis_index("x") + 1) % lax.axis_size("x")}

        @pl.loop(0, steps)
        def _(i: Any) -> None:
            copy = x.at[i], out.at[i], sent, received.at[i]
            pltpu.async_remote_copy(*copy, device_id=peer).wait()

    x = np.zeros((steps, 8, 128), np.float32)
    scratch = [pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.DMA((steps,))]
    call = pl.pallas_call(
        kernel, jax.typeof(x), in_specs=[_HBM], out_specs=_HBM, scratch_shapes=scratch
    )
    mesh, split = jax.sharding.Mesh(np.array(jax.devices()), ("x",)), jax.P("x")
    on_each = jax.shard_map(call, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return Call(
        on_each, (jax.device_put(np.tile(x, (mesh.size, 1, 1)), jax.NamedSharding(mesh, split)),)
    )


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
