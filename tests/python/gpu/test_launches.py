"""Ways to launch a kernel, its threads and blocks, and the pipelines."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hopper import array, launch, on_h100, under_both_semantics
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from kernel_helpers import assert_same_bits, like, ramp, simulated

import plsim

ROW = plgpu.SMEM((128,), jnp.float32)


def double_own_row(x, out):
    out[lax.axis_index("b")] = 2 * x[lax.axis_index("b")]


def mesh():
    return plgpu.Mesh(grid=(3,), grid_names=("b",))


def by_plgpu_kernel(x, params):
    options = {"grid": (3,), "grid_names": ("b",), "compiler_params": params}
    return plgpu.kernel(double_own_row, out_type=like(x), **options)(x)


def by_pl_kernel(x, params):
    return pl.kernel(double_own_row, out_type=like(x), mesh=mesh(), compiler_params=params)(x)


def by_core_map(x, params):
    refs = jax.new_ref(x), jax.new_ref(jnp.zeros_like(x))
    pl.core_map(mesh(), compiler_params=params)(lambda: double_own_row(*refs))
    return refs[1][...]


def by_pallas_call(x, params):
    def kernel(x, out):
        out[...] = 2 * x[...]

    if jax.__version_info__ >= (0, 11):
        pytest.skip("this JAX has no pallas_call for Mosaic GPU")
    row = pl.BlockSpec((None, 128), lambda i: (i, 0))
    specs = {"grid": (3,), "in_specs": [row], "out_specs": row}
    return pl.pallas_call(kernel, like(x), compiler_params=params, **specs)(x)


@under_both_semantics
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("way", [by_plgpu_kernel, by_pl_kernel, by_core_map, by_pallas_call])
def test_every_way_to_launch(way, semantics):
    x, params = ramp(3, 128), plgpu.CompilerParams(lowering_semantics=semantics)
    assert_same_bits(simulated("h200", lambda x: way(x, params), x), 2 * x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_triton_kernel_is_unsupported():
    triton = pytest.importorskip("jax.experimental.pallas.triton")

    def kernel(out):
        out[...] = jnp.zeros_like(out)

    with pytest.raises(plsim.Unsupported, match="Triton"):
        on_h100(pl.pallas_call(kernel, array(128), compiler_params=triton.CompilerParams()))


@under_both_semantics
def test_warpgroups_hand_rows_over_through_the_phases_of_two_barriers(semantics):
    def kernel(x, out, row, full, empty):
        @pl.loop(0, 5)
        def _(i):
            @pl.when(lax.axis_index("t") == 0)
            def _():
                row[...] = x[i]
                plgpu.barrier_arrive(full)
                plgpu.barrier_wait(empty)

            @pl.when(lax.axis_index("t") == 1)
            def _():
                plgpu.barrier_wait(full)
                out[4 - i] = row[...]
                plgpu.barrier_arrive(empty)

    x, scratch = ramp(5, 128), (ROW, plgpu.Barrier(), plgpu.Barrier())
    call = launch(kernel, semantics, like(x), *scratch, num_threads=2, thread_name="t")
    assert_same_bits(on_h100(call, x), x[::-1])


@under_both_semantics
def test_a_warpgroup_awaits_the_stores_that_its_warps_issued(semantics):
    def kernel(x, out, rows):
        rows[...] = x[...]
        plgpu.commit_smem()
        plgpu.warp_map(lambda warp: plgpu.copy_smem_to_gmem(rows.at[warp], out.at[3 - warp]))
        plgpu.wait_smem_to_gmem(0)

    x = ramp(4, 128)
    call = launch(kernel, semantics, like(x), plgpu.SMEM(x.shape, x.dtype))
    assert_same_bits(on_h100(call, x), x[::-1])


@pytest.mark.parametrize(("blocks", "fits"), [(132, True), (133, False)])
def test_blocks_can_wait_for_each_other_only_if_all_are_resident(blocks, fits):
    def kernel(out, _whole_smem):
        arrived = pl.get_global(plgpu.SemaphoreType.REGULAR)
        pl.semaphore_signal(arrived)
        pl.semaphore_wait(arrived, blocks, decrement=False)
        out[lax.axis_index("b")] = jnp.ones(128)

    smem, grid = plgpu.SMEM((400, 128), jnp.float32), {"grid": (blocks,), "grid_names": ("b",)}
    call = launch(kernel, plgpu.LoweringSemantics.Lane, array(blocks, 128), smem, **grid)
    if fits:
        assert on_h100(call).all()
    else:
        with pytest.raises(plsim.KernelError, match="holds at most 132"):
            on_h100(call)


def row_specs():
    row = plgpu.BlockSpec((128,), lambda i: (i,))
    return {"grid": (7,), "in_specs": [row], "out_specs": [row], "max_concurrent_steps": 2}


def add_one(_, x, out):
    out[...] = x[...] + 1


@under_both_semantics
def test_emit_pipeline(semantics):
    x = ramp(7 * 128)
    call = launch(
        lambda *refs: plgpu.emit_pipeline(add_one, **row_specs())(*refs), semantics, like(x)
    )
    assert_same_bits(on_h100(call, x), x + 1)


@under_both_semantics
def test_emit_pipeline_warp_specialized(semantics):
    def kernel(*refs):
        options = {"memory_registers": 40, "wg_axis": "t", "num_compute_wgs": 1}
        plgpu.emit_pipeline_warp_specialized(add_one, **row_specs(), **options)(*refs)

    x = ramp(7 * 128)
    call = launch(kernel, semantics, like(x), num_threads=2, thread_name="t")
    # JAX's pipeline releases an input's buffer before its fence.
    with pytest.warns(plsim.KernelWarning, match="no proxy fence"), plsim.simulate("h100") as sim:
        assert_same_bits(call(x), x + 1)
    assert len(sim.findings) == 1


@under_both_semantics
def test_nd_loop_and_planar_snake_visit_each_tile_once(semantics):
    def kernel(out):
        @plgpu.nd_loop((12,), collective_axes="b")
        def _(loop):
            i, j = plgpu.planar_snake(loop.index[0], (3, 4), 1, 2)
            out[i, j] = jnp.full(128, 4 * i + j, jnp.int32)

    out_type = array(3, 4, 128, dtype=jnp.int32)
    out = on_h100(launch(kernel, semantics, out_type, grid=(5,), grid_names=("b",)))
    assert_same_bits(out, np.arange(12, dtype=np.int32).reshape(3, 4, 1).repeat(128, 2))
