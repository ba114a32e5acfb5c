"""Kernels that look right, but not in the code that JAX makes of them."""

import jax.numpy as jnp
import numpy as np
import pytest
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
    on_threads,
    only,
    other_device,
    program,
    simulation_of,
    tiles,
    twins,
)

import plsim

LANE = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)


@twins("tpu-v5e", "uninitialized")
def test_an_alias_does_not_fill_the_outputs_block(bug):
    def kernel(x, out):
        out[...] = (out if bug else x)[...] * 2  # here

    block = pl.BlockSpec((None, 8, 128), lambda i: (i, 0, 0))
    call = pl.pallas_call(
        kernel, tiles(2), grid=(2,), in_specs=[block], out_specs=block, input_output_aliases={0: 0}
    )
    return program(call, np.stack([ONES] * 2))


@twins("tpu-v5e", "race")
def test_a_dma_of_half_a_row_counts_as_a_whole_one(bug):
    def kernel(x, out, halves, whole, landed):
        for half in range(2):
            pltpu.async_copy(x, halves.at[half], landed)
        amount = whole.at[pl.ds(0, 8 if bug else 16)]
        pltpu.make_async_copy(amount, amount, landed).wait()
        out[...] = halves[0] + halves[1]  # here

    scratch = [pltpu.VMEM((2, 8, 64), jnp.float32), pltpu.VMEM((16, 128), jnp.float32), DMA]
    half = ONES[:, :64]
    return program(pl.pallas_call(kernel, half, in_specs=[HBM], scratch_shapes=scratch), half)


def test_single_rows_add_up_to_the_amount_of_their_buffer():
    def kernel(x, out, landed):
        for row in range(8):
            pltpu.async_copy(x.at[row], out.at[row], landed)
        pltpu.make_async_copy(out, out, landed).wait()

    half = ONES[:, :64]
    call = pl.pallas_call(kernel, half, in_specs=[HBM], scratch_shapes=[DMA])
    assert_silent(simulation_of("tpu-v5e", program(call, half)))


@twins("tpu-v5e", "race", "alias", severity="warning")
def test_a_dma_into_an_input(bug):
    def kernel(x, out, buffer):
        buffer[...] = jnp.zeros_like(buffer)
        pltpu.sync_copy(buffer, x)  # here
        if bug:
            pltpu.sync_copy(buffer, out)

    aliases = {} if bug else {0: 0}
    specs = {"in_specs": [HBM], "out_specs": HBM, "scratch_shapes": [VMEM]}
    return program(pl.pallas_call(kernel, TILE, **specs, input_output_aliases=aliases), ONES)


@twins("tpu-v6e", "uninitialized", "full_range")
def test_a_reciprocal_outside_the_range_that_was_promised(bug):
    def kernel(x, out):
        out[...] = pl.reciprocal(x[...] - 1, full_range=not bug)  # here

    return program(pl.pallas_call(kernel, TILE), ONES)


if hasattr(pltpu, "annotate"):

    @twins("tpu-v6e", "race", "annotate")
    def test_a_store_to_a_ref_that_is_said_to_have_none(bug):
        def kernel(x, out, buffer):
            buffer[...] = x[...]
            before = pltpu.annotate(buffer if bug else x, no_store=True)[...]  # here
            buffer[...] = before + 1  # here
            out[...] = buffer[...]

        return program(pl.pallas_call(kernel, TILE, scratch_shapes=[VMEM]), ONES)


@twins("tpu-v5e", "race", "index map", severity="warning")
def test_a_table_is_rewritten_while_an_index_map_reads_it(bug):
    def kernel(table, other, x, out):
        step = pl.program_id(0)
        (table if bug else other)[jnp.minimum(step + 1, 3)] = 3 - step  # here
        out[...] = x[...]

    spec = pltpu.PrefetchScalarGridSpec(
        2,
        (4,),
        [pl.BlockSpec((None, 8, 128), lambda i, table, _: (table[i], 0, 0))],
        pl.BlockSpec((None, 8, 128), lambda i, *_: (i, 0, 0)),
    )
    table = np.zeros(4, np.int32)
    call = pl.pallas_call(kernel, tiles(4), grid_spec=spec)
    return program(call, table, table, np.stack([ONES] * 4))


@twins("tpu-v5e", "memory-limit")
def test_internal_scratch_counts_against_the_limit(bug):
    def kernel(x, out):
        out[...] = x[...]

    params = pltpu.CompilerParams(
        vmem_limit_bytes=2**20, internal_scratch_in_bytes=2**20 if bug else 2**19
    )
    return program(pl.pallas_call(kernel, TILE, compiler_params=params), ONES)


@twins("tpu-v5e", "assertion", "is small")
def test_debug_checks_are_on_by_default(bug):
    def kernel(count, out):
        pl.debug_check(count[0] < 4, "the count is small")  # here
        out[0] = 0

    call = pl.pallas_call(kernel, integers(1), in_specs=[SCALARS], out_specs=SCALARS)
    return program(call, np.int32([4 if bug else 3]))


def test_debug_checks_can_be_turned_off():
    with pl.enable_debug_checks(False):
        assert_silent(simulation_of("tpu-v5e", test_debug_checks_are_on_by_default.build(True)))


@twins("h100", "out-of-bounds")
def test_a_contiguous_store_spills_into_the_next_row(bug):
    def kernel(start, out, row):
        out[...] = jnp.zeros_like(out)
        row[...] = jnp.ones_like(row)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(row, out.at[1, pl.ds(start[0], 128)])  # here
        plgpu.wait_smem_to_gmem(0)

    scratch = [plgpu.SMEM((128,), jnp.int32)]
    call = plgpu.kernel(kernel, out_type=integers(4, 256), scratch_types=scratch)
    return program(call, np.int32([192 if bug else 128]))


@twins("h100", "barrier-misuse")
def test_a_barrier_keeps_its_phase_in_the_next_scope(bug):
    def kernel(x, out, smem):
        for turn in range(2):

            def scope(landed, turn=turn):
                only("thread", turn)(lambda: plgpu.copy_gmem_to_smem(x, smem.at[turn], landed))
                is_waiter = (lax.axis_index("thread") == turn) | (not bug)
                pl.when(is_waiter)(lambda: plgpu.barrier_wait(landed))

            pl.run_scoped(scope, plgpu.Barrier(), collective_axes="thread")
        out[lax.axis_index("thread")] = x[...]

    scratch = [plgpu.SMEM((2, 8, 128), jnp.float32)]
    return program(on_threads(2, kernel, tiles(2), scratch_types=scratch), ONES)


@twins("h100", "semaphore-leak", severity="warning")
def test_a_semaphore_keeps_its_count_in_the_next_scope(bug):
    def kernel(out):
        def count_twice(semaphore):
            pl.semaphore_signal(semaphore, 2)
            pl.semaphore_wait(semaphore, 1 if bug else 2)

        pl.run_scoped(count_twice, SEM)
        out[0] = pl.run_scoped(pl.semaphore_read, SEM)

    return program(plgpu.kernel(kernel, out_type=integers(1)))


@twins("h100", "race", "exit")
def test_a_block_exits_while_its_peer_reads_its_smem(bug):
    def kernel(x, out, smem, met):
        def meet():
            plgpu.barrier_arrive(met)
            plgpu.barrier_wait(met)

        me = lax.axis_index("pair")
        smem[...] = x[...]
        meet()
        out[me] = plgpu.cluster_ref(smem, {"pair": 1 - me})[...]  # here
        if not bug:
            meet()

    scratch = [SMEM, plgpu.ClusterBarrier(collective_axes=("pair",))]
    cluster = {"cluster": (2,), "cluster_names": ("pair",), "compiler_params": LANE}
    return program(plgpu.kernel(kernel, out_type=tiles(2), scratch_types=scratch, **cluster), ONES)


def in_vectors(value, size):
    return plgpu.layout_cast(value, plgpu.Layout.WG_STRIDED(value.shape, vec_size=size))


def meet_peer(semaphore):
    pl.semaphore_signal(semaphore, device_id=other_device())
    pl.semaphore_wait(semaphore)


@twins("h100", "misaligned")
def test_a_multimem_load_needs_the_alignment_of_its_vector(bug):
    def kernel(start, x, out, done):
        part = x.at[pl.ds(start[0], 512)]
        total = plgpu.multimem_load_reduce(part, collective_axes="x", reduction_op="add")  # here
        out[...] = in_vectors(total, 4 if bug else 2)
        meet_peer(done)

    call = plgpu.kernel(kernel, out_type=TILE.update(shape=(512,)), scratch_types=[SEM])
    return program(call, np.int32([2]), ONES.ravel(), devices=2)


@twins("h100", "race", "scope", severity="warning")
def test_two_devices_add_to_one_element_with_the_scope_of_one(bug):
    def kernel(x, out, smem, zeroed, added):
        out[...] = jnp.zeros_like(out)
        smem[...] = x[...]
        plgpu.commit_smem()
        meet_peer(zeroed)
        target = plgpu.remote_ref(out, 0 if bug else other_device())
        plgpu.copy_smem_to_gmem(smem, target, reduction_op="add")  # here
        plgpu.wait_smem_to_gmem(0)
        meet_peer(added)

    call = plgpu.kernel(kernel, out_type=TILE, scratch_types=[SMEM, SEM, SEM])
    return program(call, ONES, devices=2)


@twins("h100", "deadlock", "registers")
def test_warpgroups_wait_for_registers_that_never_come_free(bug):
    def kernel(out):
        only("thread", 0)(lambda: plgpu.set_max_registers(56 if bug else 40, action="decrease"))

        @pl.when(lax.axis_index("thread") > 0)
        def _():
            plgpu.set_max_registers(232, action="increase")  # here

        out[lax.axis_index("thread")] = 1

    return program(on_threads(3, kernel, integers(3)))


@twins("h100", "misaligned", "tile")
def test_a_tiled_copy_starts_inside_a_tile(bug):
    def kernel(start, x, out, smem, landed):
        plgpu.copy_gmem_to_smem(x.at[pl.ds(start[0], 8)], smem, landed)  # here
        plgpu.barrier_wait(landed)
        plgpu.copy_smem_to_gmem(smem, out)
        plgpu.wait_smem_to_gmem(0)

    tiled = plgpu.SMEM(
        (8, 128),
        jnp.float32,
        transforms=(plgpu.TilingTransform((8, 32)), plgpu.SwizzleTransform(128)),
    )
    scratch = [tiled, plgpu.Barrier()]
    call = plgpu.kernel(kernel, out_type=TILE, scratch_types=scratch, compiler_params=LANE)
    return program(call, np.int32([4 if bug else 8]), np.tile(ONES, (2, 1)))


@pytest.mark.filterwarnings("ignore::plsim.KernelWarning")
def test_a_gpu_makes_a_bool_of_the_lowest_bit():
    def kernel(x, out):
        for i in range(4):
            out[i] = x[i].astype(bool).astype(jnp.int32)

    params = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Warpgroup)
    with plsim.simulate("h100"):
        out = plgpu.kernel(kernel, out_type=integers(4), compiler_params=params)(np.arange(4))
    assert out.tolist() == [0, 1, 0, 1]


def test_only_the_last_dimension_of_a_gpu_grid_can_be_long():
    def launch(*grid):
        def kernel(out):
            only("a", 0)(lambda: only("b", 0)(lambda: out.set(jnp.zeros_like(out))))

        call = plgpu.kernel(kernel, out_type=integers(128), grid=grid, grid_names=("a", "b"))
        return program(call)

    assert_silent(simulation_of("h100", launch(1, 2**16)))
    with pytest.raises(Exception, match=r"65,?535"), plsim.simulate("h100"):
        launch(2**16, 1)()
