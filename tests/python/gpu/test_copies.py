"""TMA, and the layouts of SMEM."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackwell import on_b200
from hopper import (
    array,
    fetch,
    launch,
    load,
    on_blocks,
    on_h100,
    tiled,
    under_both_semantics,
    write_back,
)
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from kernel_helpers import assert_same_bits, like, ramp

import plsim

ROW = plgpu.SMEM((128,), jnp.float32)
PAIR = {"cluster": (2,), "cluster_names": ("c",)}
RefUnion = getattr(pl, "RefUnion", None) or plgpu.RefUnion


@under_both_semantics
def test_a_false_predicate_skips_a_store(semantics):
    def kernel(x, out, row, barrier):
        out[...] = jnp.zeros(out.shape, out.dtype)
        fetch(x, row, barrier)
        for i in range(4):
            plgpu.copy_smem_to_gmem(row, out.at[i], predicate=x[i] > 2.5, commit_group=False)
        plgpu.commit_smem_to_gmem_group()
        plgpu.wait_smem_to_gmem(0)

    x = ramp(128)
    out = on_h100(launch(kernel, semantics, array(4, 128), ROW, plgpu.Barrier()), x)
    assert_same_bits(out, np.stack([0 * x, 0 * x, x, x]))


@under_both_semantics
@pytest.mark.parametrize(
    ("reduction", "reference", "dtype"),
    [
        ("add", np.add, np.float32),
        ("max", np.maximum, np.float16),
        ("xor", np.bitwise_xor, np.int32),
    ],
)
def test_blocks_reduce_into_one_row(semantics, reduction, reference, dtype):
    def reduce(x):
        total = jax.new_ref(x[0])

        def kernel(x, row, barrier):
            fetch(x.at[1 + lax.axis_index("b")], row, barrier)
            write_back(row, total, reduction_op=reduction)

        scratch = (plgpu.SMEM((128,), dtype), plgpu.Barrier())
        on_blocks(3, kernel, semantics, *scratch)(x)
        return total[...]

    x = np.random.default_rng(0).integers(-99, 99, (4, 128)).astype(dtype)
    assert_same_bits(on_h100(reduce, x), reference.reduce(x, dtype=dtype))


def overhang(semantics, mode):
    def kernel(x, out, tile, barrier):
        start = pl.multiple_of(8 + 8 * lax.axis_index("b"), 8)
        fetch(x.at[pl.ds(start, 16)], tile, barrier, oob_mode=mode)
        write_back(tile, out)

    scratch = (tiled(16, 32, dtype=jnp.float32), plgpu.Barrier())
    return launch(kernel, semantics, array(16, 32), *scratch, grid=(1,), grid_names=("b",))


@under_both_semantics
def test_a_load_past_the_edge_fills_with_zeros(semantics):
    x = ramp(16, 32)
    out = on_h100(overhang(semantics, plgpu.OOBFillMode.ZEROS), x)
    assert_same_bits(out, np.pad(x[8:], ((0, 8), (0, 0))))


@pytest.mark.parametrize(
    ("mode", "kind"), [("UNDEFINED", "uninitialized"), ("PROMISE_IN_BOUNDS", "out-of-bounds")]
)
def test_the_other_fill_modes_make_an_overhang_a_bug(mode, kind):
    with pytest.raises(plsim.KernelError) as caught:
        on_h100(overhang(plgpu.LoweringSemantics.Lane, plgpu.OOBFillMode[mode]), ramp(16, 32))
    assert [finding.kind for finding in caught.value.findings] == [kind]


@under_both_semantics
def test_a_collective_load_reaches_every_block_of_the_cluster(semantics):
    def kernel(x, out, tile, barrier):
        fetch(x, tile, barrier, collective_axes="c")
        write_back(tile, out.at[lax.axis_index("c")])

    x = ramp(16, 32)
    scratch = (tiled(16, 32, dtype=jnp.float32), plgpu.Barrier())
    out = on_h100(launch(kernel, semantics, array(2, 16, 32), *scratch, **PAIR), x)
    assert_same_bits(out, np.stack([x, x]))


@under_both_semantics
def test_a_partitioned_load_gives_each_block_its_half(semantics):
    def kernel(x, out, half, loaded, both):
        block = lax.axis_index("c")
        partition = plgpu.CopyPartition.PARTITIONED(0)
        plgpu.copy_gmem_to_smem(x, half, loaded, collective_axes="c", leader_tracked=partition)
        pl.when(block == 0)(lambda: plgpu.barrier_wait(loaded))
        plgpu.barrier_arrive(both)
        plgpu.barrier_wait(both)
        write_back(half, out.at[1 - block])

    x = ramp(16, 32)
    scratch = (
        tiled(8, 32, dtype=jnp.float32),
        plgpu.Barrier(),
        plgpu.ClusterBarrier(collective_axes=("c",)),
    )
    call = launch(kernel, semantics, array(2, 8, 32), *scratch, **PAIR)
    assert_same_bits(on_b200(call, x), x.reshape(2, 8, 32)[::-1])
    with pytest.raises(ValueError, match="needs Blackwell"):
        on_h100(call, x)


@pytest.mark.parametrize("same_bits", [True, False])
def test_blocks_that_store_the_same_bits_get_only_a_warning(same_bits):
    def kernel(x, out, row, barrier):
        fetch(x.at[0 if same_bits else lax.axis_index("b")], row, barrier)
        write_back(row, out)

    grid = {"grid": (2,), "grid_names": ("b",)}
    call = launch(kernel, plgpu.LoweringSemantics.Lane, array(128), ROW, plgpu.Barrier(), **grid)
    outcome = pytest.warns(plsim.KernelWarning) if same_bits else pytest.raises(plsim.KernelError)
    with outcome, plsim.simulate("h100") as sim:
        call(ramp(2, 128))
    assert [finding.kind for finding in sim.findings] == ["race"]


@under_both_semantics
def test_a_transposed_view_of_smem_transposes_the_copy(semantics):
    def kernel(x, out, smem, barrier):
        fetch(x, smem.transpose((1, 0, 2)), barrier)
        write_back(smem, out)

    x = ramp(2, 4, 64)
    scratch = (plgpu.SMEM((4, 2, 64), jnp.float32), plgpu.Barrier())
    out = on_h100(launch(kernel, semantics, array(4, 2, 64), *scratch), x)
    assert_same_bits(out, x.transpose(1, 0, 2))


def through_a_union(semantics, written, read):
    def kernel(x, out, union, barrier):
        fetch(x, union[0], barrier)
        write_back(union[1], out)

    out_type = array(*read.shape, dtype=read.dtype)
    return launch(kernel, semantics, out_type, RefUnion(written, read), plgpu.Barrier())


@under_both_semantics
def test_another_view_sees_the_bytes_where_the_hardware_puts_them(semantics):
    x = ramp(16, 64)
    call = through_a_union(
        semantics, tiled(16, 64, dtype=jnp.float32), plgpu.SMEM((1024,), jnp.float32)
    )
    # Tiles of 8 rows of 128 bytes. In row r, the atom of 16 bytes at a comes from a ^ r.
    tiles = x.reshape(2, 8, 2, 8, 4).transpose(0, 2, 1, 3, 4)
    row, atom = np.ogrid[:8, :8]
    assert_same_bits(on_h100(call, x), tiles[:, :, row, atom ^ row].ravel())


def test_a_read_across_views_with_inferred_transforms_is_unsupported():
    views = (plgpu.SMEM(shape, jnp.float32) for shape in ((16, 64), (32, 32)))
    with pytest.raises(plsim.Unsupported, match="infers the transforms"):
        on_h100(through_a_union(plgpu.LoweringSemantics.Warpgroup, *views), ramp(16, 64))


@under_both_semantics
def test_a_block_writes_the_smem_of_another_in_its_cluster(semantics):
    def kernel(x, out, tile, arrived, both):
        block = lax.axis_index("c")
        plgpu.async_store_smem(
            load(x.at[block], plgpu.Layout.WGMMA),
            tile,
            arrived,
            cluster_idx=1 - block,
            cluster_dim="c",
        )
        plgpu.barrier_wait(arrived)
        write_back(tile, out.at[block])
        plgpu.barrier_arrive(both)
        plgpu.barrier_wait(both)

    x = ramp(2, 64, 64)
    scratch = (
        tiled(64, 64, dtype=x.dtype),
        plgpu.Barrier(),
        plgpu.ClusterBarrier(collective_axes=("c",)),
    )
    assert_same_bits(on_h100(launch(kernel, semantics, like(x), *scratch, **PAIR), x), x[::-1])
