"""The probes for a GPU's stores, its sums in memory, and its semaphores."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from plsim.probes.probe import F32_EPSILON, Probe, like, on_devices, positive, special_pairs, words

_SEMAPHORE = plgpu.SemaphoreType.REGULAR
_CHAINS = 16
_TURNS = 32


def launch(
    kernel: Callable[..., None],
    out: Any,
    *scratch: Any,
    blocks: int = 1,
    approx_math: bool = False,
) -> Callable[..., Any]:
    semantics = plgpu.LoweringSemantics.Lane
    call: Callable[..., Any] = plgpu.kernel(
        kernel,
        out_type=out,
        scratch_types=scratch,
        grid=(blocks,),
        grid_names=("block",),
        compiler_params=plgpu.CompilerParams(lowering_semantics=semantics, approx_math=approx_math),
    )
    return call


def _store_by_tma(smem: Any, target: Any, **options: Any) -> None:
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(smem, target, **options)
    plgpu.wait_smem_to_gmem(0)


def _meet(semaphore: Any, count: int) -> None:
    plgpu.semaphore_signal_multicast(semaphore, collective_axes="x")
    pl.semaphore_wait(semaphore, count)


def _stores() -> Iterator[Probe]:
    def overhang(x: Any, out: Any, smem: Any, barrier: Any) -> None:
        start = 8 + 8 * lax.axis_index("block")  # known only at run time
        plgpu.copy_gmem_to_smem(x.at[pl.ds(start, 16)], smem, barrier)
        plgpu.barrier_wait(barrier)
        _store_by_tma(smem, out.at[:16])
        _store_by_tma(smem, out.at[pl.ds(start + 8, 16)])

    x = words((20, 128))
    scratch = plgpu.SMEM((16, 128), x.dtype), plgpu.Barrier()
    yield Probe("store-tma-overhang", lambda: launch(overhang, like(x), *scratch)(x))


def _sums() -> Iterator[Probe]:
    def from_all_blocks(by_tma: bool, x: Any, out: Any, smem: Any) -> None:
        cleared, block = pl.get_global(_SEMAPHORE), lax.axis_index("block")

        @pl.when(block == 0)
        def _() -> None:
            smem[...] = jnp.zeros_like(smem)
            _store_by_tma(smem, out)
            pl.semaphore_signal(cleared)

        pl.semaphore_wait(cleared, decrement=False)
        if by_tma:
            smem[...] = x[block]
            _store_by_tma(smem, out, reduction_op="add")
        else:
            plgpu.atomic_add(out, plgpu.layout_cast(x[block], plgpu.Layout.WGMMA))

    x = positive(8, (16, 64, 32))
    smem, bound = plgpu.SMEM(x.shape[1:], x.dtype), {"rtol": len(x) * F32_EPSILON}
    for name, by_tma in [("atomic", False), ("tma", True)]:
        call = launch(partial(from_all_blocks, by_tma), like(x[0]), smem, blocks=len(x))
        yield Probe(f"sum-{name}", partial(call, x), bound)


def _multimem() -> Iterator[Probe]:
    def kernel(count: int, x: Any, out: Any, done: Any, op: Any = "add") -> None:
        total = plgpu.multimem_load_reduce(x, collective_axes="x", reduction_op=op)
        out[...] = plgpu.layout_cast(total, plgpu.Layout.WG_STRIDED(x.shape, vec_size=4))
        _meet(done, count)

    for count in (4, 8):
        for dtype in ("float32", "bfloat16", "float16"):
            x = positive(6, (count * 16, 128), dtype=dtype)
            call = launch(partial(kernel, count), like(x[:16]), _SEMAPHORE)
            bound = {"rtol": count * float(jnp.finfo(dtype).eps) / 2}
            run = partial(on_devices, count, call, x)
            yield Probe(f"multimem-{dtype}-on-{count}", run, bound, count)
    # A sum of two has one order, so any difference is in the rounding or in a special value.
    with np.errstate(invalid="ignore"):
        x = np.concatenate(special_pairs()).astype(jnp.bfloat16)
    for op in ("add", "max"):
        call = launch(partial(kernel, 2, op=op), like(x[: len(x) // 2]), _SEMAPHORE)
        yield Probe(f"multimem-special-{op}", partial(on_devices, 2, call, x), {"ulp": 0}, 2)


def _relay(length: int, by_tma: bool, x: Any, mail: Any, out: Any, smem: Any) -> None:
    """In each chain of blocks the first writes, the last reads, and those between only signal.

    Every turn uses the same address, so a reader that missed the order would see an earlier turn.
    """
    chain, place = divmod(lax.axis_index("block"), length)
    semaphores = pl.get_global(_SEMAPHORE((_CHAINS, length)))

    @pl.loop(0, _TURNS)
    def _(turn: Any) -> None:
        @pl.when(place == 0)
        def _() -> None:
            if by_tma:
                smem[...] = x[chain] + turn
                _store_by_tma(smem, mail.at[chain])
            else:
                mail[chain] = x[chain] + turn
            pl.semaphore_signal(semaphores.at[chain, 1])

        pl.semaphore_wait(semaphores.at[chain, place])

        @pl.when(place == length - 1)
        def _() -> None:
            out[chain, turn] = mail[chain]

        @pl.when(place > 0)
        def _() -> None:
            pl.semaphore_signal(semaphores.at[chain, (place + 1) % length])


def _between_devices(x: Any, mail: Any, out: Any, sent: Any, read: Any) -> None:
    peer = 1 - lax.axis_index("x")

    @pl.loop(0, _TURNS)
    def _(turn: Any) -> None:
        plgpu.remote_ref(mail, peer)[...] = x[...] + turn
        pl.semaphore_signal(sent, device_id=peer)
        pl.semaphore_wait(sent)
        out[turn] = mail[...]
        pl.semaphore_signal(read, device_id=peer)
        pl.semaphore_wait(read)


def _litmus() -> Iterator[Probe]:
    x = words((_CHAINS, 128))
    outs = like(x), like(np.empty((_CHAINS, _TURNS, 128), x.dtype))
    for name, length, by_tma in [("message", 2, False), ("relay", 3, False), ("tma", 2, True)]:
        smem = plgpu.SMEM((128,), x.dtype)
        call = launch(partial(_relay, length, by_tma), outs, smem, blocks=_CHAINS * length)
        yield Probe(f"litmus-{name}", partial(call, x))
    outs = like(x[0]), like(np.empty((_TURNS, 128), x.dtype))
    call = launch(_between_devices, outs, _SEMAPHORE, _SEMAPHORE)
    yield Probe("litmus-devices", partial(on_devices, 2, call, x[:2].ravel()), devices=2)


def probes() -> Iterator[Probe]:
    for group in (_stores, _sums, _litmus, _multimem):
        yield from group()
