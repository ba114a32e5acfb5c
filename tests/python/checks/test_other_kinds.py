"""Deadlocks, bounds, leaks, alignment, capacity, revisits and barrier phases."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from verdicts import (
    DMA,
    HBM,
    ONES,
    SCALARS,
    SEM,
    SMEM,
    TILE,
    VMEM,
    assert_silent,
    integers,
    on_blocks,
    on_threads,
    only,
    program,
    simulation_of,
    tiles,
    twins,
)

REGULAR = pltpu.SemaphoreType.REGULAR


def index(value):
    return np.array([value], np.int32)


def spin(semaphore):
    lax.while_loop(lambda seen: seen == 0, lambda _: pl.semaphore_read(semaphore), jnp.int32(0))


@twins("tpu-v5e", "deadlock", "waits for 2 on `ready`, which holds 1; 3 arrived")
def test_wait_for_more_than_arrives(bug):
    def wait_twice(x, out, ready):
        pl.semaphore_signal(ready, 3 if bug else 4)  # here
        for _ in range(2):
            pl.semaphore_wait(ready, 2)  # here
        out[...] = x[...]

    return program(pl.pallas_call(wait_twice, TILE, scratch_shapes=[REGULAR]), ONES)


@twins("h100", "deadlock", "has 1 of 2 arrivals")
def test_barrier_lacks_an_arrival(bug):
    def kernel(x, out, met):
        plgpu.barrier_arrive(met)  # here
        plgpu.barrier_wait(met)  # here
        out[...] = x[...]

    barrier = plgpu.Barrier(num_arrivals=1 + bug)
    return program(plgpu.kernel(kernel, out_type=TILE, scratch_types=[barrier]), ONES)


@twins("h100", "deadlock", "polls a state that cannot change")
def test_spin_with_an_inner_loop(bug):
    def kernel(out):
        flag = pl.get_global(SEM)
        only("block", 2 if bug else 0)(lambda: pl.semaphore_signal(flag))

        def back_off_and_read(_):
            lax.while_loop(lambda i: i < 3, lambda i: i + 1, jnp.int32(0))
            return pl.semaphore_read(flag)

        count = lax.while_loop(lambda n: n == 0, back_off_and_read, 0)  # here
        out[lax.axis_index("block")] = count

    return program(on_blocks(2, kernel, integers(2)))


def test_thousands_of_spinning_blocks_are_no_deadlock():
    def kernel(out):
        flag = pl.get_global(SEM)
        only("block", 0)(lambda: pl.semaphore_signal(flag))
        spin(flag)
        out[lax.axis_index("block")] = 1

    assert_silent(simulation_of("h100", program(on_blocks(20_000, kernel, integers(20_000)))))


@twins("h100", "deadlock", "1 of the blocks cannot start")
def test_grid_barrier_needs_every_block_resident(bug):
    blocks = 132 * 16 + 1 if bug else 132

    def kernel(out):
        arrived = pl.get_global(SEM)
        pl.semaphore_signal(arrived)
        pl.semaphore_wait(arrived, blocks, decrement=False)  # here
        out[lax.axis_index("block")] = 1

    return program(on_blocks(blocks, kernel, integers(blocks)))


@twins("tpu-v5e", "out-of-bounds", "indices 8 to 15 of dimension 0, which has size 8")
def test_view_may_leave_its_ref_and_an_access_may_not(bug):
    def read_past_end(start, x, out):
        beyond = x.at[pl.ds(start[0], 8)]
        out[...] = x[...]

        @pl.when(start[0] == (8 if bug else 0))
        def _():
            out[...] = beyond[...]  # here

    call = pl.pallas_call(read_past_end, TILE, in_specs=[SCALARS, pl.BlockSpec()])
    return program(call, index(8), ONES)


@twins("tpu-v5e", "out-of-bounds")
def test_dma_may_reach_into_tile_padding(bug):
    def kernel(start, x, out, slot):
        pltpu.sync_copy(x.at[pl.ds(start[0], 8)], slot)  # here
        out[...] = jnp.where(lax.broadcasted_iota(jnp.int32, (8, 128), 0) < 4, slot[...], 0)

    call = pl.pallas_call(kernel, TILE, in_specs=[SCALARS, HBM], scratch_shapes=[VMEM])
    return program(call, index(16 if bug else 8), np.ones((12, 128), np.float32))


@twins("tpu-v5e", "out-of-bounds", "`sems`")
def test_semaphore_index(bug):
    def kernel(which, out, sems):
        pl.semaphore_signal(sems.at[which[0]])  # here
        pl.semaphore_wait(sems.at[1])
        out[...] = jnp.zeros_like(out)

    call = pl.pallas_call(kernel, TILE, in_specs=[SCALARS], scratch_shapes=[REGULAR((2,))])
    return program(call, index(1 + bug))


@twins("tpu-v5e", "out-of-bounds", "there is no device 2")
def test_device_id(bug):
    def kernel(x, out, sem):
        right = lax.axis_index("x") + 1
        pl.semaphore_signal(sem, device_id=(right if bug else right % 2,))  # here
        pl.semaphore_wait(sem)
        out[...] = x[...]

    return program(pl.pallas_call(kernel, TILE, scratch_shapes=[REGULAR]), ONES, devices=2)


@twins("tpu-v5e", "semaphore-leak", "`credits` still holds 1")
def test_signal_is_left_over(bug):
    def leave_a_credit(x, out, credits):
        pl.semaphore_signal(credits, 2)  # here
        pl.semaphore_wait(credits, 1 if bug else 2)
        out[...] = x[...]

    return program(pl.pallas_call(leave_a_credit, TILE, scratch_shapes=[REGULAR]), ONES)


@twins("tpu-v5e", "semaphore-leak", "has not been awaited in full")
def test_last_prefetch_is_never_awaited(bug):
    def kernel(x, out, slot, sem):
        prefetch = pltpu.async_copy(x, slot, sem)  # here
        out[...] = jnp.zeros_like(out)
        if not bug:
            prefetch.wait()

    return program(pl.pallas_call(kernel, TILE, in_specs=[HBM], scratch_shapes=[VMEM, DMA]), ONES)


@twins("tpu-v5e", "misaligned", "4 is not the multiple of 8")
def test_broken_promise(bug):
    def promise(start, x, out):
        out[...] = x[pl.ds(pl.multiple_of(start[0], 8), 8), :]  # here

    call = pl.pallas_call(promise, TILE, in_specs=[SCALARS, pl.BlockSpec()])
    return program(call, index(4 if bug else 8), np.ones((16, 128), np.float32))


@twins("tpu-v5e", "misaligned", "64")
def test_a_promise_of_alignment_is_judged_on_run_time_values(bug):
    def kernel(start, x, out):
        out[...] = x[:, pl.ds(pl.multiple_of(start[0], 128), 128)]  # here

    call = pl.pallas_call(kernel, TILE, in_specs=[SCALARS, pl.BlockSpec()])
    return program(call, index(64 if bug else 128), np.ones((8, 256), np.float32))


@twins("h100", "misaligned", "PTX needs a multiple of 16")
def test_tma_address(bug):
    def kernel(start, x, out, smem, landed):
        plgpu.copy_gmem_to_smem(x.at[:, pl.ds(start[0], 128)], smem, landed)  # here
        plgpu.barrier_wait(landed)
        out[...] = smem[...]

    call = plgpu.kernel(kernel, out_type=TILE, scratch_types=[SMEM, plgpu.Barrier()])
    return program(call, index(1 if bug else 4), np.ones((8, 256), np.float32))


def with_scratch(rows, limit=None):
    def hoard(x, out, column):
        out[...] = x[...]

    scratch = [pltpu.VMEM((rows, 1), jnp.float32)]
    params = pltpu.CompilerParams(vmem_limit_bytes=limit)
    return program(
        pl.pallas_call(hoard, TILE, scratch_shapes=scratch, compiler_params=params), ONES
    )


@twins("tpu-v5e", "memory-limit", "vmem_limit_bytes allows 1 MiB")
def test_padding_counts_towards_the_limit(bug):
    return with_scratch(4096 if bug else 1024, limit=2**20)


@twins("tpu-v5e", "memory-limit", "the default limit is 16 MiB", severity="warning")
def test_default_limit_gives_a_warning(bug):
    return with_scratch(40_000, limit=None if bug else 2**25)


@twins("tpu-v5e", "block-revisit", "block (0, 0, 0) of `out`")
def test_output_blocks_alternate(bug):
    def alternate(out):
        out[...] = jnp.ones_like(out)

    spec = pl.BlockSpec((1, 8, 128), lambda i: (i % 2 if bug else i // 2, 0, 0))
    return program(pl.pallas_call(alternate, tiles(2), grid=(4,), out_specs=spec))


@twins("h100", "barrier-misuse", "before phase 1 is awaited")
def test_phase_is_skipped(bug):
    def skip_a_phase(x, out, tick):
        plgpu.barrier_arrive(tick)
        if not bug:
            plgpu.barrier_wait(tick)
        plgpu.barrier_arrive(tick)  # here
        plgpu.barrier_wait(tick)  # here
        out[...] = x[...]

    return program(plgpu.kernel(skip_a_phase, out_type=TILE, scratch_types=[plgpu.Barrier()]), ONES)


@twins("h100", "barrier-misuse", "before phase 1 is awaited")
def test_producer_can_run_a_phase_ahead(bug):
    def kernel(out, full, taken):
        out[lax.axis_index("thread")] = 1

        @only("thread", 0)
        def _():
            for _ in range(2):
                plgpu.barrier_arrive(full)  # here
                if not bug:
                    plgpu.barrier_wait(taken)

        @only("thread", 1)
        def _():
            for _ in range(2):
                plgpu.barrier_wait(full)  # here
                if not bug:
                    plgpu.barrier_arrive(taken)

    return program(on_threads(2, kernel, integers(2), scratch_types=[plgpu.Barrier()] * 2))


@twins("h100", "barrier-misuse")
def test_two_copies_arrive_where_one_is_expected(bug):
    def kernel(x, out, first, second, landed):
        for smem in (first, second):
            plgpu.copy_gmem_to_smem(x, smem, landed)  # here
        plgpu.barrier_wait(landed)
        out[...] = first[...]

    scratch = [SMEM, SMEM, plgpu.Barrier(num_arrivals=1 if bug else 2)]
    return program(plgpu.kernel(kernel, out_type=TILE, scratch_types=scratch), ONES)


def scopes_with_a_phase(count, awaited):
    def kernel(x, out):
        def scope(tick):
            plgpu.barrier_arrive(tick)
            if awaited:
                plgpu.barrier_wait(tick)

        for _ in range(count):
            pl.run_scoped(scope, plgpu.Barrier())
        out[...] = x[...]

    return program(plgpu.kernel(kernel, out_type=TILE), ONES)


@twins("h100", "barrier-misuse", "the block exits", severity="warning")
def test_unawaited_phase_at_exit_is_a_warning(bug):
    return scopes_with_a_phase(1, awaited=not bug)


@twins("h100", "barrier-misuse", "its memory is reused")
def test_unawaited_phase_before_reuse_is_an_error(bug):
    return scopes_with_a_phase(2, awaited=not bug)


@twins("tpu-v5e", "assertion", "the count is positive")
def test_debug_check(bug):
    def kernel(count, out):
        pl.debug_check(count[0] > 0, "the count is positive")  # here
        out[...] = jnp.zeros_like(out)

    launch = program(pl.pallas_call(kernel, TILE, in_specs=[SCALARS]), index(0 if bug else 1))
    return pl.enable_debug_checks(True)(launch)


@twins("tpu-v5e", "uninitialized")
def test_a_kernel_of_a_backward_pass_is_blamed_on_its_own_line(bug):
    def kernel(x, out):
        out[...] = (out if bug else x)[...] + 1  # here

    doubled = jax.custom_vjp(lambda x: 2 * x)
    doubled.defvjp(lambda x: (2 * x, None), lambda _, x: (pl.pallas_call(kernel, TILE)(x),))
    return program(jax.grad(lambda x: doubled(x).sum()), ONES)
