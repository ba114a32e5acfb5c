"""Measures how the CPU time and the memory of a checked launch grow with ten times the work.

python tools/scaling.py [-k TEXT] [--size N]

It needs Linux and glibc, which let a process reset its peak of memory.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import plsim
from plsim.commands import flags

Ref = Any
Launch = Callable[[], Any]
PATTERNS: dict[str, tuple[str, Callable[[int], Launch]]] = {}

_TILE = (8, 128)
_SEMAPHORE = plgpu.SemaphoreType.REGULAR
_RUNS = 3


def _pattern(chip: str, name: str) -> Callable[[Callable[[int], Launch]], None]:
    return lambda build: PATTERNS.update({name: (chip, build)})


def _array(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, jnp.float32)  # type: ignore[no-untyped-call,unused-ignore]


def _fill(out: Ref) -> None:
    out[...] = jnp.ones(out.shape)


def _on_blocks(count: int, kernel: Any, out_type: Any, *scratch: Any) -> Launch:
    launch: Launch = plgpu.kernel(
        kernel, out_type=out_type, scratch_types=scratch, grid=(count,), grid_names=("block",)
    )
    return launch


@_pattern("tpu-v5e", "each step writes its own rows")
def _rows(steps: int) -> Launch:
    block = pl.BlockSpec(_TILE, lambda i: (i, 0))
    return pl.pallas_call(_fill, _array(8 * steps, 128), grid=(steps,), out_specs=block)


@_pattern("tpu-v4", "two cores write columns")
def _columns(steps: int) -> Launch:
    return pl.pallas_call(
        _fill,
        _array(8, 128 * steps),
        grid=(steps,),
        out_specs=pl.BlockSpec(_TILE, lambda i: (0, i)),
        compiler_params=pltpu.CompilerParams(dimension_semantics=["parallel"]),
    )


@_pattern("tpu-v5e", "overlapping DMAs read one region")
def _overlapping_dmas(steps: int) -> Launch:
    def kernel(out: Ref, slots: Ref, landed: Ref) -> None:
        def fetch(step: Any) -> Any:
            return pltpu.make_async_copy(out, slots.at[step % 2], landed.at[step % 2])

        step = pl.program_id(0)
        pl.when(step == 0)(lambda: _fill(out))
        pl.when(step < steps - 1)(fetch(step).start)
        pl.when(step > 0)(fetch(step - 1).wait)

    scratch = [pltpu.VMEM((2, *_TILE), jnp.float32), pltpu.SemaphoreType.DMA((2,))]
    return pl.pallas_call(kernel, _array(*_TILE), grid=(steps,), scratch_shapes=scratch)


@_pattern("tpu-v5e", "two devices swap a tile at each step")
def _exchange(steps: int) -> Launch:
    def kernel(out: Ref, mine: Ref, sent: Ref, received: Ref, ready: Ref) -> None:
        peer = (1 - lax.axis_index("x"),)
        _fill(mine)
        pl.semaphore_signal(ready, device_id=peer)
        pl.semaphore_wait(ready)
        pltpu.async_remote_copy(mine, out, sent, received, peer).wait()

    kinds = pltpu.SemaphoreType
    scratch = [pltpu.VMEM(_TILE, jnp.float32), kinds.DMA, kinds.DMA, kinds.REGULAR]
    call = pl.pallas_call(kernel, _array(*_TILE), grid=(steps,), scratch_shapes=scratch)
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("x",))
    split = jax.sharding.PartitionSpec("x")  # type: ignore[no-untyped-call,unused-ignore]
    return jax.shard_map(call, mesh=mesh, in_specs=(), out_specs=split, check_vma=False)


@_pattern("h100", "each block stores its own tile by TMA")
def _tiles(blocks: int) -> Launch:
    def kernel(out: Ref, smem: Ref) -> None:
        _fill(smem)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem, out.at[lax.axis_index("block")])
        plgpu.wait_smem_to_gmem(0)

    return _on_blocks(blocks, kernel, _array(blocks, 128), plgpu.SMEM((128,), jnp.float32))


@_pattern("h100", "all blocks read what the first wrote")
def _broadcast(blocks: int) -> Launch:
    def kernel(out: Ref) -> None:
        me, written = lax.axis_index("block"), pl.get_global(_SEMAPHORE)

        @pl.when(me == 0)
        def _() -> None:
            out[blocks] = 1.0
            pl.semaphore_signal(written)

        pl.semaphore_wait(written, decrement=False)
        out[me] = out[blocks]

    return _on_blocks(blocks, kernel, _array(blocks + 1))


@_pattern("h100", "all signal one semaphore, and the last reads all")
def _gather(blocks: int) -> Launch:
    def kernel(out: Ref) -> None:
        me, done = lax.axis_index("block"), pl.get_global(_SEMAPHORE)
        out[me] = 1.0
        pl.semaphore_signal(done)

        @pl.when(me == blocks - 1)
        def _() -> None:
            pl.semaphore_wait(done, blocks)
            out[me] = lax.fori_loop(0, blocks, lambda i, total: total + out[i], 0.0)

    return _on_blocks(blocks, kernel, _array(blocks))


@_pattern("h100", "blocks take turns on one element")
def _turns(blocks: int) -> Launch:
    def kernel(out: Ref) -> None:
        me, turn = lax.axis_index("block"), pl.get_global(_SEMAPHORE)
        pl.semaphore_wait(turn, me, decrement=False)
        out[0] = me.astype(jnp.float32)
        pl.semaphore_signal(turn)

    return _on_blocks(blocks, kernel, _array(1))


def _add_then_read(blocks: int, waits: bool) -> Launch:
    def kernel(out: Ref) -> None:
        me, added = lax.axis_index("block"), pl.get_global(_SEMAPHORE)
        total = out.at[pl.ds(0, 128)]

        @pl.when(me == 0)
        def _() -> None:
            _fill(total)
            pl.semaphore_signal(added)

        pl.semaphore_wait(added, decrement=False)
        out[128 + me] = 0.0

        @pl.when(me < blocks // 2)
        def _() -> None:
            ones = plgpu.layout_cast(jnp.ones(128), plgpu.Layout.WG_STRIDED((128,), vec_size=1))
            plgpu.atomic_add(total, ones)
            pl.semaphore_signal(added)

        @pl.when(me >= blocks // 2)
        def _() -> None:
            pl.semaphore_wait(added, 1 + waits * (blocks // 2), decrement=False)
            out[128 + me] = total[0]

    return _on_blocks(blocks, kernel, _array(128 + blocks))


_pattern("h100", "half add to one region, then half read it")(lambda n: _add_then_read(n, True))
_pattern("h100", "the same with no wait, so that all race")(lambda n: _add_then_read(n, False))


def _mebibytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) / 1024


def measure(chip: str, launch: Launch) -> tuple[float, float]:
    """The least CPU seconds of a few runs, and the most that one added to resident memory."""
    seconds, memory = [], []
    compiled = None
    for _ in range(_RUNS):
        with contextlib.suppress(plsim.KernelError), plsim.simulate(chip):
            compiled = compiled or jax.jit(launch).lower().compile()
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            resident, start = _mebibytes("VmRSS"), time.process_time()
            try:
                jax.block_until_ready(compiled())  # type: ignore[no-untyped-call,unused-ignore]
            finally:
                seconds.append(time.process_time() - start)
                memory.append(_mebibytes("VmHWM") - resident)
    return min(seconds), max(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only patterns whose name holds this text")
    parser.add_argument("--size", type=int, default=10_000, help="the smaller number of steps")
    args = parser.parse_args()
    flags.use_cpu_devices(2)
    print("| chip | pattern | CPU seconds | ratio | MiB |\n|---|---|---|---|---|")
    for name, (chip, build) in PATTERNS.items():
        if args.k not in name:
            continue
        small, large = (measure(chip, build(args.size * factor)) for factor in (1, 10))
        print(
            f"| {chip} | {name} | {small[0]:.3f} to {large[0]:.3f} | {large[0] / small[0]:.1f} "
            f"| {small[1]:.1f} to {large[1]:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
