"""Races on a GPU: TMA, wgmma, proxy fences, atomics and peers. test_litmus.py has the scopes."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from verdicts import (
    ONES,
    SEM,
    SMEM,
    TILE,
    assert_found,
    integers,
    on_blocks,
    on_threads,
    only,
    other_device,
    program,
    simulation_of,
    twins,
)

MATRIX = np.ones((64, 64), np.float16)
SWIZZLED = plgpu.SMEM(
    (64, 64), jnp.float16, transforms=(plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128))
)


def one_thread(kernel, *scratch, out_type=TILE):
    return plgpu.kernel(kernel, out_type=out_type, scratch_types=scratch)


@twins("h100", "race", "wait on the copy's barrier")
def test_tma_load_is_stored_before_it_lands(bug):
    def kernel(x, out, smem, landed):
        plgpu.copy_gmem_to_smem(x, smem, landed)  # here
        if not bug:
            plgpu.barrier_wait(landed)
        plgpu.copy_smem_to_gmem(smem, out)  # here
        plgpu.wait_smem_to_gmem(0)

    return program(one_thread(kernel, SMEM, plgpu.Barrier()), ONES)


@twins("h100", "race", "call plgpu.commit_smem()")
def test_fence_comes_before_the_write(bug):
    def fence_early(x, out, smem):
        plgpu.commit_smem()
        smem[...] = x[...]  # here
        if not bug:
            plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem, out)  # here
        plgpu.wait_smem_to_gmem(0)

    return program(one_thread(fence_early, SMEM), ONES)


@twins("h100", "race", "call plgpu.commit_smem()", severity="warning")
def test_a_read_and_then_a_tma_load_with_no_fence(bug):
    def kernel(x, out, smem, landed):
        for _ in range(2):
            plgpu.copy_gmem_to_smem(x, smem, landed)  # here
            plgpu.barrier_wait(landed)
            out[...] = smem[...]  # here
            if not bug:
                plgpu.commit_smem()

    return program(one_thread(kernel, SMEM, plgpu.Barrier()), ONES)


@twins("h100", "race", "commit the copy")
def test_wait_does_not_cover_an_uncommitted_store(bug):
    def kernel(x, out, smem):
        smem[...] = x[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem, out, commit_group=not bug)  # here
        plgpu.wait_smem_to_gmem(0)
        smem[...] = -x[...]  # here

    return program(one_thread(kernel, SMEM), ONES)


@twins("h100", "race", "exits, and gives up `smem`", severity="warning")
def test_block_may_exit_once_its_store_has_read_smem(bug):
    def kernel(x, out, smem):
        smem[...] = x[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem, out)  # here
        plgpu.wait_smem_to_gmem(int(bug), wait_read_only=True)

    return program(one_thread(kernel, SMEM), ONES)


def reload_after_wgmmas(count, pending):
    """Multiplies `a` and then `b`, and loads `a` again with `pending` of them still running."""

    def kernel(x, out, a, b, rhs, landed):
        def load(smem):
            plgpu.copy_gmem_to_smem(x, smem, landed)
            plgpu.barrier_wait(landed)

        def multiply(acc):
            for smem in (a, b)[:count]:
                plgpu.wgmma(acc, smem, rhs)
            if pending is not None:
                plgpu.wgmma_wait(pending)
            load(a)
            return acc[...]

        for smem in (a, b, rhs):
            load(smem)
        out[...] = pl.run_scoped(multiply, plgpu.ACC((64, 64), jnp.float32))

    out_type = TILE.update(shape=(64, 64))
    call = one_thread(kernel, *[SWIZZLED] * 3, plgpu.Barrier(), out_type=out_type)
    return program(call, MATRIX)


@twins("h100", "race", "call plgpu.wgmma_wait")
def test_operand_is_reloaded_under_a_wgmma(bug):
    return reload_after_wgmmas(1, pending=int(bug))


@twins("h100", "race", "call plgpu.wgmma_wait", strict=True)
def test_strict_mode_implies_no_wait_in_wgmma(bug):
    return reload_after_wgmmas(2, pending=None if bug else 1)


@twins("h100", "race", "`out[3]`")
def test_neighbouring_blocks_share_one_element(bug):
    def kernel(out):
        first = lax.axis_index("block") * (3 if bug else 4)
        for i in range(4):
            out[first + i] = first  # here

    return program(on_blocks(2, kernel, integers(7 if bug else 8)))


@twins("h100", "race")
def test_late_write_follows_all_but_one_of_many_reads(bug):
    """By then, writes that did follow them all have had the list of reads summed up."""
    readers, writers = 100, 8

    def kernel(seen, data):
        me, turns = lax.axis_index("block"), pl.get_global(SEM((3,)))
        ready, read, idle = (turns.at[i] for i in range(3))
        is_late = me == readers + writers - 1

        @only("block", 0)
        def _():
            data[...] = jnp.zeros_like(data)
            pl.semaphore_signal(ready)

        pl.semaphore_wait(ready, decrement=False)

        @pl.when(me < readers)
        def _():
            seen[me] = data[...]  # here
            pl.semaphore_signal(read)

        @pl.when(me >= readers)
        def _():
            pl.loop(0, is_late * 2000)(lambda _: pl.semaphore_signal(idle))
            pl.semaphore_wait(read, readers - is_late * int(bug), decrement=False)
            data[me - readers] = me  # here

    return program(on_blocks(readers + writers, kernel, integers(readers, 128), integers(128)))


@twins("h100", "race")
def test_atomics_race_only_with_plain_accesses(bug):
    def kernel(total):
        cleared = pl.get_global(SEM)

        @only("block", 0)
        def _():
            total[...] = jnp.zeros_like(total)  # here
            pl.semaphore_signal(cleared)

        if not bug:
            pl.semaphore_wait(cleared, decrement=False)
        ones = plgpu.layout_cast(jnp.ones_like(total), plgpu.Layout.WGMMA)
        plgpu.atomic_add(total, ones)  # here

    return program(on_blocks(3, kernel, integers(64, 8)))


@twins("h100", "race", "leaves the kernel")
def test_read_from_a_peer_that_has_left(bug):
    def kernel(x, out, done):
        out[...] = plgpu.remote_ref(x, other_device())[...]  # here
        pl.semaphore_signal(done, device_id=other_device())
        if not bug:
            pl.semaphore_wait(done)

    return program(one_thread(kernel, SEM), ONES, devices=2)


@twins("h100", "race", "`smem[0:8, 0:128]`")
def test_entering_a_collective_scope_is_a_barrier(bug):
    def kernel(x, out, smem):
        def enter():
            pl.run_scoped(lambda _: None, SMEM, collective_axes="thread")

        if bug:
            enter()

        @only("thread", 0)
        def _():
            smem[...] = x[...]  # here

        if not bug:
            enter()

        @only("thread", 1)
        def _():
            out[...] = smem[...]  # here

    return program(on_threads(2, kernel, TILE, scratch_types=[SMEM]), ONES)


@twins("h100", "race", "to another scope")
def test_smem_keeps_its_bytes_until_it_is_allocated_again(bug):
    def kernel(x, out, copy):
        def store(smem):
            smem[...] = x[...]
            plgpu.commit_smem()
            plgpu.copy_smem_to_gmem(smem, out)  # here

        def reuse(smem):
            smem[...] = x[...]
            copy[...] = smem[...]

        pl.run_scoped(store, SMEM)
        if not bug:
            plgpu.wait_smem_to_gmem(0)
        pl.run_scoped(reuse, SMEM)  # here
        plgpu.wait_smem_to_gmem(0)

    return program(one_thread(kernel, out_type=(TILE, TILE)), ONES)


@twins("h100", "race", "`smem[0:4, 96:128]`")
def test_a_read_of_some_columns_races_only_with_a_write_of_those(bug):
    def kernel(x, out, smem, ready):
        @only("thread", 0)
        def _():
            smem[...] = x[...]
            plgpu.barrier_arrive(ready)
            smem[:, pl.ds(96 if bug else 128, 32)] = x[:, :32]  # here

        @only("thread", 1)
        def _():
            plgpu.barrier_wait(ready)
            out[...] = smem[:, :128]  # here

    scratch = [plgpu.SMEM((4, 256), jnp.float32), plgpu.Barrier()]
    call = on_threads(2, kernel, plgpu.GMEM((4, 128), jnp.float32), scratch_types=scratch)
    return program(call, np.ones((4, 256), np.float32))


def test_strict_mode_makes_an_error_of_a_read_and_a_load_with_no_fence():
    launch = test_a_read_and_then_a_tma_load_with_no_fence.build(True)
    assert_found(simulation_of("h100", launch, strict=True), "race", says="proxy fence")
