"""The checks on the SparseCore, each with a bug and its fix."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from subcore_helpers import (
    HAS_PUSH_STREAMS,
    LANES,
    in_vmem,
    on_subcores,
    ramp,
    scalar_mesh,
    subcore,
    vector_mesh,
    vmem,
)
from verdicts import DMA, only, other_device, program, twins

pytestmark = pytest.mark.filterwarnings("ignore:Destination semaphore", "ignore:plsc.bitcast")
needs_push_streams = pytest.mark.skipif(not HAS_PUSH_STREAMS, reason="this JAX has no pushes")
CHIP = "tpu-7x"
ROW, TABLE = ramp(LANES), ramp(4, LANES)


def pair():
    return vector_mesh(1, 2)


def shared(array):
    return pltpu.VMEM_SHARED(array.shape, array.dtype)


@twins(CHIP, "race", "`out[5]`")
def test_scatters_race_only_on_the_elements_that_they_share(bug):
    def kernel(ids_in, out, ids, values):
        pltpu.sync_copy(ids_in.at[subcore()], ids)
        values[...] = ids[...] + subcore()
        pltpu.sync_copy(values, out.at[ids])  # here

    ids = ramp(LANES, 2).T.copy()
    ids[0, 2] = 5 if bug else 4
    call = on_subcores(kernel, ramp(2 * LANES), vmem(ROW), vmem(ROW), mesh=pair)
    return program(call, ids)


@twins(CHIP, "race", "same bits", severity="warning")
def test_overlapping_windows_with_equal_bits_only_warn(bug):
    def kernel(x, out, rows):
        window = pl.ds(subcore() * (1 if bug else 2), 2)
        pltpu.sync_copy(x.at[window], rows)
        pltpu.sync_copy(rows, out.at[window])  # here

    x = TABLE[: 3 if bug else 4]
    return program(on_subcores(kernel, x, vmem(x[:2]), mesh=pair), x)


@twins(CHIP, "race", "call plsc.subcore_barrier()")
def test_an_undefined_copy_is_not_the_same_as_a_defined_one(bug):
    def kernel(out, row):
        only("subcore", 0)(lambda: row.__setitem__(..., jnp.full(LANES, -(2**31))))
        pl.when((subcore() == 0) | bug)(lambda: pltpu.sync_copy(row, out))  # here

    return program(on_subcores(kernel, ROW, vmem(ROW), mesh=pair))


@twins(CHIP, "race", "lists row 3 of `out` twice, as its offsets 3 and 9")
def test_a_scatter_lists_a_row_twice(bug):
    def kernel(x, out, values):
        pltpu.sync_copy(x, values)
        ids = jnp.where(values[...] == 9, 3 if bug else 9, values[...])
        pltpu.sync_copy(values, out.at[ids])  # here

    return program(on_subcores(kernel, ROW, vmem(ROW)), ROW)


@twins(CHIP, "race", "only a semaphore orders two SparseCores")
def test_the_barrier_does_not_reach_another_core(bug):
    def kernel(x, out, row):
        core = lax.axis_index("core")
        only("subcore", 0)(lambda: pltpu.sync_copy(x.at[core], out.at[core]))  # here
        plsc.subcore_barrier()
        pltpu.sync_copy(out.at[0 if bug else core], row)  # here

    call = on_subcores(kernel, TABLE[:2], vmem(ROW), mesh=lambda: vector_mesh(2, 2))
    return program(call, TABLE)


@twins(CHIP, "race", "a barrier completes no DMA")
def test_the_barrier_completes_no_dma(bug):
    def kernel(x, out, rows, semaphore):
        copy = pltpu.async_copy(x.at[subcore()], rows.at[subcore()], semaphore)  # here
        if not bug:
            copy.wait()
        plsc.subcore_barrier()
        pltpu.sync_copy(rows.at[1 - subcore()], out.at[subcore()])  # here
        plsc.subcore_barrier()
        if bug:
            copy.wait()

    return program(on_subcores(kernel, TABLE[:2], shared(TABLE), DMA, mesh=pair), TABLE)


@twins(CHIP, "deadlock", "has ended without reaching the barrier")
def test_a_barrier_that_not_all_reach(bug):
    def kernel(x, out):
        pltpu.sync_copy(x.at[subcore()], out.at[subcore()])
        pl.when(subcore() < (3 if bug else 4))(lambda: plsc.subcore_barrier())  # here

    return program(on_subcores(kernel, TABLE, mesh=lambda: vector_mesh(1, 4)), TABLE)


@twins(CHIP, "race")
def test_fetch_and_add_does_not_wait_for_the_cell_to_be_set(bug):
    def kernel(x, out, counter):
        counter[0] = 0  # here
        if not bug:
            plsc.subcore_barrier()
        plsc.fetch_and_add(counter, 1, subcore_id=0)  # here
        pltpu.sync_copy(x.at[subcore()], out.at[subcore()])

    return program(on_subcores(kernel, TABLE[:2], pltpu.SMEM((1,), jnp.int32), mesh=pair), TABLE)


@twins(CHIP, "race")
def test_offsets_are_read_until_the_wait(bug):
    def kernel(x, out, ids, values, semaphore):
        pltpu.sync_copy(x, ids)
        gather = pltpu.async_copy(x.at[ids if bug else ids[...]], values, semaphore)  # here
        ids[...] = jnp.zeros(LANES, jnp.int32)  # here
        gather.wait()
        pltpu.sync_copy(values, out)

    return program(on_subcores(kernel, ROW, vmem(ROW), vmem(ROW), DMA), ROW)


@twins(CHIP, "race", "another DMA on the same semaphore", strict=True)
def test_copies_into_vmem_finish_in_order_unless_strict(bug):
    def kernel(x, out, rows, semaphores):
        copies = [
            pltpu.async_copy(x.at[i], rows.at[i], semaphores.at[0 if bug else i])  # here
            for i in range(4)
        ]
        for i, copy in enumerate(copies):
            copy.wait()
            rows[i] += 1  # here
        pltpu.sync_copy(rows, out)

    return program(on_subcores(kernel, TABLE, vmem(TABLE), DMA((4,))), TABLE)


@twins(CHIP, "race")
def test_the_first_wait_does_not_prove_the_second_copy(bug):
    def kernel(x, out, rows, semaphore):
        first = pltpu.async_copy(x.at[0], rows.at[0], semaphore)
        second = pltpu.async_copy(x.at[1], rows.at[1], semaphore)  # here
        first.wait()
        rows[1 if bug else 0] += 1  # here
        second.wait()
        pltpu.sync_copy(rows, out)

    return program(on_subcores(kernel, TABLE[:2], vmem(TABLE[:2]), DMA), TABLE)


@twins(CHIP, "race", "covers only the read of its source", strict=True)
def test_a_scatter_to_hbm_is_not_complete_at_its_wait_if_strict(bug):
    def kernel(x, out, row):
        pltpu.sync_copy(x, row)
        pltpu.sync_copy(row, out.at[row[...]] if bug else out)  # here
        pltpu.sync_copy(out, row)  # here

    return program(on_subcores(kernel, ROW, vmem(ROW)), ROW)


@needs_push_streams
@twins(CHIP, "race", "wait_read frees just its source")
def test_wait_read_does_not_end_a_push(bug):
    def kernel(x, out, row, semaphore):
        pltpu.sync_copy(x, row)
        push = pltpu.make_async_copy(row, out, src_sem=semaphore)
        push.start()  # here
        push.wait_read()
        row[...] += 1
        if not bug:
            push.wait_write()
        pltpu.sync_copy(out, row)  # here
        push.wait_write()

    return program(on_subcores(kernel, ROW, vmem(ROW), DMA), ROW)


@twins(CHIP, "semaphore-leak")
def test_only_the_last_of_the_copies_out_of_vmem_is_not_awaited(bug):
    def kernel(x, out, rows, semaphore):
        pltpu.sync_copy(x, rows)
        pltpu.async_copy(rows.at[:2], out.at[:2], semaphore).wait()
        last = pltpu.async_copy(rows.at[2:], out.at[2:], semaphore)  # here
        if not bug:
            last.wait()

    return program(on_subcores(kernel, TABLE, vmem(TABLE), DMA), TABLE)


@twins(CHIP, "race", "may not have entered", strict=True)
def test_devices_do_not_meet_at_entry_if_strict(bug):
    def kernel(x, out, sent, received):
        peer = {"x": other_device()}
        if not bug:
            pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=peer)
            pl.semaphore_wait(pltpu.get_barrier_semaphore())
        pltpu.async_remote_copy(x, out, sent, received, device_id=peer).wait()  # here

    params = pltpu.CompilerParams(collective_id=None if bug else 0)
    call = on_subcores(kernel, ROW, DMA, DMA, mesh=scalar_mesh, params=params)
    return program(call, ROW, devices=2)


@twins(CHIP, "out-of-bounds", "lane 15 has the index 16 in dimension 1, which has size 16")
def test_a_column_past_its_row_is_not_the_next_row(bug):
    def body(x, out):
        columns = x[0] + 1
        plsc.store_scatter(x, [x[0] * 0, columns], x[1], mask=None if bug else columns < 16)  # here
        out[...] = x[0]

    return program(in_vmem(body, ROW), TABLE)


@twins(CHIP, "out-of-bounds", "offset 4 has the index 4 in dimension 0, which has size 4")
def test_an_offset_in_the_padding_of_a_tile(bug):
    def kernel(x, ids_in, out, ids, rows):
        pltpu.sync_copy(ids_in, ids)
        pltpu.sync_copy(x.at[ids], rows)  # here
        pltpu.sync_copy(rows, out)

    rows = ramp(LANES, 128)
    call = on_subcores(kernel, rows, vmem(ROW), vmem(rows), params=pltpu.CompilerParams())
    return program(call, rows[:4], ROW % (5 if bug else 4))


@twins(CHIP, "out-of-bounds", "is an inference", strict=True)
def test_an_inactive_lane_must_stay_inside_if_strict(bug):
    def body(x, out):
        wanted = x[...] < 8
        at = 2 * x[...] if bug else jnp.minimum(2 * x[...], 15)
        out[...] = jnp.where(wanted, plsc.load_gather(x, [at], mask=wanted), 0)  # here

    return program(in_vmem(body, ROW), ROW)


@twins(CHIP, "out-of-bounds")
def test_only_the_active_lanes_of_a_compressed_store_must_fit(bug):
    def body(x, out):
        out[...] = x[...]
        window = out.at[pl.ds(x[...][12], LANES)]
        plsc.store_compressed(window, x[...], mask=x[...] < (5 if bug else 4))  # here

    return program(in_vmem(body, ROW), ROW)


@twins(CHIP, "uninitialized", "decides an address")
def test_an_inactive_lane_decides_an_address(bug):
    def body(x, out):
        wanted = x[...] < 8
        ids = plsc.load_expanded(x.at[...], mask=wanted)  # here
        out[...] = x[...]
        plsc.store_scatter(out, [ids & 15], x[...], mask=None if bug else wanted)  # here

    return program(in_vmem(body, ROW), ROW)


@twins(CHIP, "uninitialized", "nothing has written")
def test_adds_onto_unwritten_elements(bug):
    def body(x, out):
        if not bug:
            out[...] = jnp.zeros(LANES, jnp.int32)
        plsc.addupdate_scatter(out, [x[...]], x[...])  # here

    return program(in_vmem(body, ROW), ROW)


@twins(CHIP, "uninitialized", "its mask leaves out", strict=True)
def test_lanes_before_a_scan_begins_are_undefined_if_strict(bug):
    def body(x, out):
        sums = plsc.cumsum(x[...], mask=x[...] > 2)  # here
        out[...] = sums if bug else jnp.where(x[...] > 2, sums, 0)

    return program(in_vmem(body, ROW), ROW)


@twins(CHIP, "race", "in iteration 0")
def test_iterations_may_add_to_one_element_but_not_store_to_it(bug):
    def body(x, out):
        out[...] = x[0]

        @plsc.parallel_loop(0, 4)  # here
        def _(i):
            (plsc.store_scatter if bug else plsc.addupdate_scatter)(out, [x[0]], x[i])  # here

    return program(in_vmem(body, ROW), TABLE)


@twins(CHIP, "race", "an earlier iteration")
def test_an_outer_parallel_loop_shares_what_an_inner_one_writes(bug):
    def body(x, out):
        out[...] = jnp.zeros(out.shape, out.dtype)

        @plsc.parallel_loop(0, 2)  # here
        def _(i):
            @plsc.parallel_loop(0, 2)
            def _(j):
                out[i + j if bug else 2 * i + j] = x[j]  # here

            out[i if bug else 2 * i] += 1

    return program(in_vmem(body, TABLE, pltpu.CompilerParams()), TABLE)


@twins(CHIP, "race", "through the carry", severity="warning")
def test_compacting_in_place_with_a_carry_only_warns(bug):
    def body(x, out):
        for start in range(0, 4 * LANES, LANES):
            out[pl.ds(start, LANES)] = x[pl.ds(start, LANES)]

        @plsc.parallel_loop(0, 4 * LANES, LANES, carry=jnp.int32(0))
        def _(start, count):
            chunk = (out if bug else x)[pl.ds(start, LANES)]  # here
            plsc.store_compressed(out.at[pl.ds(count, LANES)], chunk, mask=chunk & 1 > 0)  # here
            return count + LANES // 2

    return program(in_vmem(body, TABLE.ravel()), TABLE.ravel())


@twins(CHIP, "memory-limit", "a subcore's VMEM")
def test_too_much_vmem_for_one_subcore(bug):
    def kernel(x, out, room):
        pltpu.sync_copy(x, out)

    room = pltpu.VMEM((129 if bug else 128, 1024), np.float32)
    return program(on_subcores(kernel, ROW, room), ROW)


@twins(CHIP, "race", "while a DMA may be writing it")
def test_an_array_is_used_before_a_later_launch_awaits_its_dma(bug):
    def call(x):
        source, target = jax.new_ref(x), jax.new_ref(jnp.zeros_like(x))

        def start(semaphore):
            pltpu.async_copy(source, target, semaphore)  # here

        started = pl.kernel(start, out_type=DMA(()), mesh=scalar_mesh())()
        semaphore = jax.new_ref(started, memory_space=pltpu.SEMAPHORE)
        early = target[...] + 1 if bug else 0
        finish = lambda: pltpu.make_async_copy(source, target, semaphore).wait()  # noqa: E731
        pl.kernel(finish, mesh=scalar_mesh())()
        return early + target[...]

    return program(call, ROW)


@twins(CHIP, "race", "nothing orders")
def test_a_repeat_of_the_same_bits_does_not_hide_what_came_before(bug):
    def kernel(x, out, row):
        @only("subcore", 0)
        def _():
            pltpu.sync_copy(x.at[1], out)
            pltpu.sync_copy(x.at[0], out)

        if not bug:
            plsc.subcore_barrier()
        only("subcore", 1)(lambda: pltpu.sync_copy(x.at[0], out))  # here

    return program(on_subcores(kernel, ROW, vmem(ROW), mesh=pair), TABLE)
