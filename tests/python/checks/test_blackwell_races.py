"""The rules of docs/blackwell.md, each broken and kept."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import llvm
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
    program,
    simulation_of,
    twins,
)

import plsim

SQUARE = jax.ShapeDtypeStruct((128, 128), jnp.float32)
SWIZZLED = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
TMEM = plgpu.TMEM(SQUARE.shape, SQUARE.dtype)
TENSOR_BARRIER = plgpu.Barrier(orders_tensor_core=True)
LANE = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)


def ptx(text):
    def emit(_):
        llvm.inline_asm(ir.Type.parse("!llvm.void"), [], text, "", has_side_effects=True)

    plgpu.inline_mgpu()(emit)()


def zeros():
    return plgpu.layout_cast(jnp.zeros(SQUARE.shape, SQUARE.dtype), plgpu.Layout.TCGEN05)


def with_an_operand(body, *scratch, threads=1):
    """`body` gets the output, a matrix in SMEM that the first thread has loaded, and `scratch`."""

    def kernel(x, out, smem, landed, *rest):
        @only("thread", 0)
        def _():
            plgpu.copy_gmem_to_smem(x, smem, landed)
            plgpu.barrier_wait(landed)

        body(out, smem, *rest)

    scratch = [plgpu.SMEM(SQUARE.shape, "f2", transforms=SWIZZLED), plgpu.Barrier(), *scratch]
    call = on_threads(threads, kernel, SQUARE, scratch_types=scratch, compiler_params=LANE)
    return program(call, np.ones(SQUARE.shape, "f2"))


@twins("b200", "race", "tcgen05_commit_arrive")
def test_a_commit_covers_only_its_own_lane(bug):
    def body(out, x, d, done):
        @plgpu.warp_map
        def _(warp):
            pl.when(warp == 1)(lambda: plgpu.tcgen05_mma(d, x, x, accumulate=False))  # here
            pl.when(warp == (2 if bug else 1))(lambda: plgpu.tcgen05_commit_arrive(done))

        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(d)  # here

    return with_an_operand(body, TMEM, TENSOR_BARRIER)


@twins("b200", "race", "same accumulator, shape and kind")
def test_mmas_of_different_shapes_form_no_pipeline(bug):
    def body(out, x, d, done):
        plgpu.tcgen05_mma(d, x, x, accumulate=False)  # here
        width = 64 if bug else 128
        plgpu.tcgen05_mma(d.at[:, :width], x, x.at[:, :width], done)  # here
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(d)

    return with_an_operand(body, TMEM, TENSOR_BARRIER)


@twins("b200", "race")
def test_a_pipeline_spans_two_threads_with_both_fences(bug):
    def body(out, x, d, issued, done):
        @only("thread", 0)
        def _():
            plgpu.tcgen05_mma(d, x, x, accumulate=False)  # here
            plgpu.barrier_arrive(issued)
            plgpu.tcgen05_commit_arrive(done)

        @only("thread", 1)
        def _():
            plgpu.barrier_wait(issued)
            plgpu.tcgen05_mma(d, x, x, done)  # here
            plgpu.barrier_wait(done)
            out[...] = plgpu.async_load_tmem(d)

    barriers = (
        plgpu.Barrier(orders_tensor_core=not bug),
        plgpu.Barrier(num_arrivals=2, orders_tensor_core=True),
    )
    return with_an_operand(body, TMEM, *barriers, threads=2)


def handed_over(before, after):
    def body(out, x, d, stored):
        @only("thread", 0)
        def _():
            plgpu.async_store_tmem(d, zeros())
            plgpu.commit_tmem()
            if before:
                ptx("tcgen05.fence::before_thread_sync;")
            plgpu.barrier_arrive(stored)

        @only("thread", 1)
        def _():
            plgpu.barrier_wait(stored)
            if after:
                ptx("tcgen05.fence::after_thread_sync;")
            out[...] = plgpu.async_load_tmem(d)

    return with_an_operand(body, TMEM, plgpu.Barrier(), threads=2)


@twins("b200", "race", "fence::before_thread_sync")
def test_the_sender_of_tensor_memory_needs_a_fence(bug):
    return handed_over(before=not bug, after=True)


@twins("b200", "race", "fence::after_thread_sync")
def test_the_receiver_of_tensor_memory_needs_a_fence(bug):
    return handed_over(before=True, after=not bug)


@twins("b200", "race", "commit_tmem", severity="warning")
def test_a_thread_loads_what_it_has_stored_with_no_wait(bug):
    def body(out, x, d):
        plgpu.async_store_tmem(d, zeros())  # here
        if not bug:
            plgpu.commit_tmem()
        out[...] = plgpu.async_load_tmem(d)  # here

    return with_an_operand(body, TMEM)


@twins("b200", "race", "PTX 9.5", severity="warning")
def test_an_mma_overwrites_the_left_operand_of_the_one_before(bug):
    def body(out, x, union, d, done):
        a, overlay = union
        plgpu.async_store_tmem(a, zeros().astype(a.dtype))
        plgpu.commit_tmem()
        plgpu.tcgen05_mma(d, a, x, None if bug else done, accumulate=False)  # here
        if not bug:
            plgpu.barrier_wait(done)
        plgpu.tcgen05_mma(overlay, x, x, done, accumulate=False)  # here
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(d)

    union = plgpu.RefUnion(plgpu.TMEM(SQUARE.shape, "f2", packed=True), TMEM)
    return with_an_operand(body, union, TMEM, TENSOR_BARRIER)


def reusing_an_accumulator(awaits_load, meets):
    """A pair multiplies twice. The second block's copies are all that the first must hear of."""

    def kernel(x, out, smem, d, landed, done, both):
        block = lax.axis_index("pair")
        halves = {"collective_axes": "pair", "leader_tracked": plgpu.CopyPartition.PARTITIONED(0)}
        for _ in range(2):
            plgpu.copy_gmem_to_smem(x, smem, landed, **halves)
            pl.when(block == 0)(lambda: plgpu.barrier_wait(landed))
            plgpu.tcgen05_mma(d, smem, smem, done, accumulate=False, collective_axis="pair")
            plgpu.barrier_wait(done)
            out[block] = plgpu.async_load_tmem(d.at[:, :128])
            pl.when((block == 0) | awaits_load)(plgpu.wait_load_tmem)
            if meets:
                plgpu.barrier_arrive(both)
                plgpu.barrier_wait(both)

    scratch = [
        plgpu.SMEM(SQUARE.shape, "f2", transforms=SWIZZLED),
        plgpu.TMEM((128, 256), jnp.float32, collective=True),
        plgpu.Barrier(),
        TENSOR_BARRIER,
        plgpu.ClusterBarrier(collective_axes=("pair",), orders_tensor_core=True),
    ]
    out = jax.ShapeDtypeStruct((2, 128, 128), jnp.float32)
    pair = {"cluster": (2,), "cluster_names": ("pair",), "compiler_params": LANE}
    call = plgpu.kernel(kernel, out_type=out, scratch_types=scratch, **pair)
    return program(call, np.ones((256, 128), "f2"))


@twins("b200", "race", "no order through a copy", severity="warning")
def test_a_pair_reuses_its_accumulator_after_a_leader_tracked_copy(bug):
    return reusing_an_accumulator(awaits_load=True, meets=not bug)


@twins("b200", "race")
def test_a_leader_tracked_copy_does_not_end_a_load(bug):
    return reusing_an_accumulator(awaits_load=not bug, meets=not bug)


@twins("b200", "race", "commit_smem")
def test_an_mma_reads_smem_through_the_async_proxy(bug):
    def body(out, x, d, done):
        x[...] = zeros().astype(x.dtype)  # here
        if not bug:
            plgpu.commit_smem()
        plgpu.tcgen05_mma(d, x, x, done, accumulate=False)  # here
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(d)

    return with_an_operand(body, TMEM, TENSOR_BARRIER)


@twins("b200", "race")
def test_members_of_a_union_race_only_where_their_columns_meet(bug):
    def body(out, x, union, done):
        wide, (_, right) = union
        plgpu.async_store_tmem(right, zeros())
        plgpu.commit_tmem()
        plgpu.tcgen05_mma(wide.at[:, pl.ds(64 * bug, 128)], x, x, done, accumulate=False)  # here
        out[...] = plgpu.async_load_tmem(right)  # here
        plgpu.barrier_wait(done)

    union = plgpu.RefUnion(plgpu.TMEM((128, 256), jnp.float32), [TMEM, TMEM])
    return with_an_operand(body, union, TENSOR_BARRIER)


@twins("b200", "race")
def test_an_mma_overwrites_its_own_operand(bug):
    def body(out, x, union, done):
        a, wide = union
        plgpu.async_store_tmem(a, zeros().astype(a.dtype))
        plgpu.commit_tmem()
        d = wide.at[:, pl.ds(0 if bug else 128, 128)]
        plgpu.tcgen05_mma(d, a, x, done, accumulate=False)  # here
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(d)

    members = plgpu.TMEM(SQUARE.shape, "f2", packed=True), plgpu.TMEM((128, 256), jnp.float32)
    return with_an_operand(body, plgpu.RefUnion(*members), TENSOR_BARRIER)


@twins("b200", "race", "a store may still be writing", severity="warning")
def test_a_block_exits_during_a_store(bug):
    def body(out, x, d):
        out[...] = zeros()
        plgpu.async_store_tmem(d, zeros())  # here
        if not bug:
            plgpu.commit_tmem()

    return with_an_operand(body, TMEM)


@twins("b200", "race", "given up")
def test_a_scope_reuses_columns_that_are_still_being_loaded(bug):
    def body(out, x):
        def scope(d):
            plgpu.async_store_tmem(d, zeros())
            plgpu.commit_tmem()
            out[...] = plgpu.async_load_tmem(d)  # here
            if not bug:
                plgpu.wait_load_tmem()

        for _ in range(2):
            pl.run_scoped(scope, TMEM, collective_axes="thread")

    return with_an_operand(body)


@twins("b200", "race", "an MMA may still be reading")
def test_a_block_exits_during_an_mma(bug):
    def body(out, x, d, done):
        out[...] = zeros()
        plgpu.tcgen05_mma(d, x, x, accumulate=False)  # here
        if not bug:
            plgpu.tcgen05_commit_arrive(done)
            plgpu.barrier_wait(done)

    return with_an_operand(body, TMEM, TENSOR_BARRIER)


@pytest.mark.parametrize("columns", [256, 264])
def test_tensor_memory_limits_how_many_blocks_run_at_once(columns):
    blocks = 2 * 148

    def kernel(out, tmem):
        arrived = pl.get_global(SEM)
        pl.semaphore_signal(arrived)
        pl.semaphore_wait(arrived, blocks, decrement=False)
        out[lax.axis_index("block")] = 1

    scratch = [plgpu.TMEM((128, columns), jnp.float32)]
    call = on_blocks(blocks, kernel, integers(blocks), scratch_types=scratch)
    kinds = [each.kind for each in simulation_of("b200", program(call)).findings]
    assert kinds == ["deadlock"] * (columns > 256)


@twins("b200", "race", "more than once")
def test_a_scatter_lists_a_row_twice(bug):
    def kernel(rows, out, smem):
        out[...] = jnp.zeros_like(out)
        smem[...] = jnp.ones_like(smem)
        plgpu.commit_smem()
        index = [()] * (jax.__version_info__ < (0, 11))
        listed = plgpu.load(rows, *index, layout=plgpu.Layout.TMA_INDICES, optimized=False)
        plgpu.copy_smem_to_gmem(smem, out.at[listed])  # here
        plgpu.wait_smem_to_gmem(0)

    scratch = [plgpu.SMEM((16, 128), jnp.int32)]
    call = plgpu.kernel(
        kernel, out_type=integers(16, 128), scratch_types=scratch, compiler_params=LANE
    )
    return program(call, np.arange(16, dtype=np.uint32) % (15 if bug else 16))


def asking(body):
    def kernel(out, answer, answered):
        def ask():
            plgpu.try_cluster_cancel(answer, answered)
            plgpu.barrier_wait(answered)
            [index], has_succeeded = plgpu.query_cluster_cancel(answer, ("block",))
            plgpu.commit_smem()
            return index, has_succeeded

        out[0] = body(ask)

    scratch = [plgpu.TryClusterCancelResult(), plgpu.Barrier()]
    return program(on_blocks(1, kernel, integers(1), scratch_types=scratch))


@twins("b200", "uninitialized", "none was left")
def test_the_indices_of_a_request_that_has_failed(bug):
    def body(ask):
        index, has_succeeded = ask()
        return index if bug else jnp.where(has_succeeded, index, -1)

    return asking(body)


@twins("b200", "barrier-misuse", "after a request has failed")
def test_a_request_after_a_failure(bug):
    def body(ask):
        pl.when(ask()[1] | bug)(lambda: ask() and None)
        return 0

    return asking(body)


@twins("h100", "race", "exits while a copy", severity="warning")
def test_a_block_exits_while_its_last_store_reads_smem(bug):
    def kernel(x, out, smem):
        smem[...] = x[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem, out)  # here
        if not bug:
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)

    return program(plgpu.kernel(kernel, out_type=TILE, scratch_types=[SMEM]), ONES)


def in_turn(first, second):
    """Warpgroup 0 runs the first lines of PTX, and warpgroup 1 the others."""

    def kernel(out):
        for thread, text in enumerate([first, second]):
            only("thread", thread)(lambda text=text: ptx(text))
        out[lax.axis_index("thread")] = 1

    return program(on_threads(2, kernel, integers(2), compiler_params=LANE))


@twins("h100", "deadlock", "named barrier 5, which has 256 of 288 lanes")
def test_a_named_barrier_counts_lanes(bug):
    text = f"bar.sync 5, {288 if bug else 256};"
    return in_turn(text, text)


@twins("h100", "barrier-misuse", "two counts")
def test_a_named_barrier_has_one_count(bug):
    return in_turn("bar.arrive 5, 256;", f"bar.arrive 5, {384 if bug else 256};")


@twins("h100", "barrier-misuse", "multiple of 32")
def test_a_named_barrier_counts_whole_warps(bug):
    text = f"bar.arrive 5, {257 if bug else 256};"
    return in_turn(text, text)


@twins("h100", "barrier-misuse", "more lanes")
def test_a_named_barrier_gets_too_many_lanes(bug):
    text = f"bar.sync 5, {160 if bug else 256};"
    return in_turn(text, text)


@twins("h100", "barrier-misuse", "next round")
def test_a_producer_runs_ahead_on_a_named_barrier(bug):
    back = ["", ""] if bug else ["bar.sync 6, 256;", "bar.arrive 6, 256;"]
    return in_turn(
        f"bar.arrive 5, 256; {back[0]} bar.arrive 5, 256;",
        f"bar.sync 5, 256; {back[1]} bar.sync 5, 256;",
    )


@twins("h100", "barrier-misuse", "Mosaic GPU uses itself", severity="warning")
def test_a_named_barrier_that_is_a_warpgroups_own(bug):
    text = f"bar.sync {2 if bug else 3}, 256;"
    return in_turn(text, text)


@twins("h100", "race")
def test_a_named_barrier_joins_a_warp_with_a_warpgroup(bug):
    def kernel(out, cell):
        @only("thread", 0)
        def _():
            @plgpu.warp_map
            def _(warp):
                @pl.when(warp == 2)
                def _():
                    pl.when(bug)(lambda: ptx("bar.arrive 5, 160;"))
                    cell[0] = 7  # here
                    pl.when(not bug)(lambda: ptx("bar.arrive 5, 160;"))

        @only("thread", 1)
        def _():
            ptx("bar.sync 5, 160;")
            out[0] = cell[0]  # here

    scratch = [plgpu.SMEM((1,), jnp.int32)]
    return program(on_threads(2, kernel, integers(1), scratch_types=scratch, compiler_params=LANE))


@pytest.mark.parametrize("chip", ["h100", "h200"])
def test_hopper_refuses_tensor_memory(chip):
    with pytest.raises(ValueError, match=f"needs Blackwell.*{chip}"), plsim.simulate(chip):
        handed_over(True, True)()


@pytest.mark.filterwarnings("ignore::plsim.KernelWarning")
def test_strict_mode_makes_errors_of_the_doubtful_cases():
    for test in (
        test_a_thread_loads_what_it_has_stored_with_no_wait,
        test_a_block_exits_while_its_last_store_reads_smem,
    ):
        assert_found(simulation_of(test.chip, test.build(True), strict=True), "race")
