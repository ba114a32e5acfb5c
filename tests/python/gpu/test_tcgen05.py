"""Tensor memory and its products, against NumPy. Every sum is exact in any order."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackwell import PAIR, TENSOR_BARRIER, fetch_all, on_b200, operand
from hopper import array, launch, load, under_both_semantics
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from kernel_helpers import assert_same_bits, f32, like, ramp, small_integers

import plsim

LANE = plgpu.LoweringSemantics.Lane
E4M3, E8M0, FP4 = jnp.float8_e4m3fn, jnp.float8_e8m0fnu, jnp.float4_e2m1fn
SCALES = plgpu.TMEMLayout.SCALES_LAYOUT


def product(a, b, result, *extras, semantics=LANE, prepare=lambda smem, tmem: {}):
    """a @ b.T. Each extra is an array and its type in TMEM."""

    def kernel(gmem, out, smem, tmem, d, landed, done):
        fetch_all(gmem, smem, landed)
        plgpu.tcgen05_mma(d, smem[0], smem[1].T, done, accumulate=False, **prepare(smem[2:], tmem))
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(d).astype(out.dtype)

    out = array(len(a), len(b), dtype=jnp.float32 if result == jnp.float16 else result)
    smem = [operand(*x.shape, dtype=x.dtype) for x in (a, b)]
    smem += [plgpu.SMEM(x.shape, x.dtype) for x, _ in extras]
    tmem = [each for _, each in extras]
    d = plgpu.TMEM(out.shape, result, packed=False)
    call = launch(kernel, semantics, out, smem, tmem, d, plgpu.Barrier(), TENSOR_BARRIER)
    return lambda: call([a, b, *(x for x, _ in extras)])


@under_both_semantics
@pytest.mark.parametrize(
    "rows, dtype, result",
    [
        (128, jnp.bfloat16, jnp.float32),
        (64, jnp.float16, jnp.float16),
        (128, jnp.float8_e5m2, jnp.float32),
        (128, jnp.int8, jnp.int32),
    ],
)
def test_dense_products(rows, dtype, result, semantics):
    a, b = small_integers(0, rows, 128, dtype=dtype), small_integers(1, 256, 128, dtype=dtype)
    out = on_b200(product(a, b, result, semantics=semantics))
    np.testing.assert_array_equal(out, f32(a) @ f32(b).T)


def test_fp8_keeps_more_bits_than_on_hopper():
    a, b = np.zeros((2, 128, 128), E4M3)
    a[:, :2], b[:, :2] = [256, 2**-6], [1, 2**-2]
    assert (on_b200(product(a, b, jnp.float32)) == 256 + 2**-8).all()


def test_the_largest_sum_of_one_instruction():
    a = np.full((128, 128), 240, E4M3)
    assert (on_b200(product(a, a, jnp.float32)) == 128 * 240**2).all()


def test_uint8_is_multiplied_as_signed():
    a, b = np.full((128, 128), 255, np.uint8), np.ones((128, 128), np.uint8)
    assert (on_b200(product(a, b, jnp.int32)) == -128).all()


def stored_scales(scales, dtype):
    rows, count = scales.shape
    stored = scales.reshape(-1, 4, 32, count // 4, 4).transpose(0, 3, 2, 1, 4)
    tmem = plgpu.TMEM(scales.shape, dtype, layout=SCALES)
    return stored.reshape(rows // 128, count // 4, 32, 16).astype(dtype), tmem


def with_scales(smem, tmem):
    for source, target in zip(smem, tmem, strict=True):
        plgpu.async_copy_scales_to_tmem(source, target)
    return {"a_scale": tmem[0], "b_scale": tmem[1]}


@pytest.mark.parametrize(
    "dtype, scale, block", [(E4M3, E8M0, 32), (FP4, E8M0, 32), (FP4, E4M3, 16)]
)
def test_block_scales(dtype, scale, block):
    a, b = small_integers(0, 128, 256, dtype=dtype), small_integers(1, 256, 256, dtype=dtype)
    scales = [2 ** small_integers(2 + len(x), len(x), 256 // block) for x in (a, b)]
    extras = [stored_scales(each, scale) for each in scales]
    left, right = (f32(x) * each.repeat(block, 1) for x, each in zip((a, b), scales, strict=True))
    out = on_b200(product(a, b, jnp.float32, *extras, prepare=with_scales))
    np.testing.assert_array_equal(out, left @ right.T)


def sparse_product(a, b, kept):
    def with_metadata(smem, tmem):
        plgpu.async_copy_sparse_metadata_to_tmem(smem[0], tmem[0])
        return {"a_sparse_metadata": tmem[0]}

    stored = np.asarray(plgpu.format_tcgen05_sparse_metadata(kept.astype(jnp.uint2), a.dtype))
    tmem = plgpu.TMEM(a.shape, jnp.uint2, layout=plgpu.TMEMLayout.SPARSE_METADATA_LAYOUT)
    return product(a, b, jnp.float32, (stored, tmem), prepare=with_metadata)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, E4M3])
def test_sparsity(dtype):
    a, b = small_integers(0, 128, 128, dtype=dtype), small_integers(1, 64, 256, dtype=dtype)
    kept = np.sort(np.random.default_rng(0).random((128, 64, 4)).argsort()[..., :2])
    dense = np.zeros((128, 64, 4), np.float32)
    np.put_along_axis(dense, kept, f32(a).reshape(kept.shape), -1)
    expected = dense.reshape(128, 256) @ f32(b).T
    np.testing.assert_array_equal(on_b200(sparse_product(a, b, kept)), expected)


def test_sparse_indices_that_ptx_does_not_define():
    a, b = np.ones((128, 64), np.float16), np.ones((64, 128), np.float16)
    with pytest.raises(plsim.KernelError, match="sparse metadata"), plsim.simulate("b200"):
        sparse_product(a, b, np.zeros((128, 32, 2), int))()


@under_both_semantics
@pytest.mark.parametrize("rows", [64, 128])
def test_a_pair_multiplies_its_rows_by_the_columns_of_both(rows, semantics):
    def kernel(a, b, out, a_smem, b_smem, d, landed, ready, done):
        block = lax.axis_index("pair")
        own = pl.ds(rows * block, rows)
        fetch_all([a.at[own], b.at[:, pl.ds(64 * block, 64)]], [a_smem, b_smem], landed)
        plgpu.barrier_arrive(ready)
        plgpu.barrier_wait(ready)
        plgpu.tcgen05_mma(d, a_smem, b_smem, done, accumulate=False, collective_axis="pair")
        plgpu.barrier_wait(done)
        layout = plgpu.Layout.TCGEN05_M64_COLLECTIVE(128) if rows == 64 else None
        out[own] = plgpu.async_load_tmem(d, layout=layout)

    a, b = small_integers(0, 2 * rows, 64, dtype="f2"), small_integers(1, 64, 128, dtype="f2")
    scratch = [operand(rows, 64, dtype="f2"), operand(64, 64, dtype="f2")]
    scratch += [plgpu.TMEM((rows, 128), jnp.float32, collective=True), plgpu.Barrier()]
    scratch += [plgpu.ClusterBarrier(collective_axes=("pair",)), TENSOR_BARRIER]
    call = launch(kernel, semantics, array(2 * rows, 128), *scratch, **PAIR)
    np.testing.assert_array_equal(on_b200(call, a, b), f32(a) @ f32(b))


def through_a_union(x, written, read, layouts):
    def kernel(x, out, union):
        first, second = union
        plgpu.async_store_tmem(first, load(x, layouts[0]))
        plgpu.commit_tmem()
        out[...] = plgpu.async_load_tmem(second, layout=layouts[1]).astype(out.dtype)

    return on_b200(launch(kernel, LANE, array(*read.shape), plgpu.RefUnion(written, read)), x)


def test_packed_members_of_a_union_share_cells():
    x, layout = ramp(128, 32), plgpu.Layout.TCGEN05
    halves = plgpu.TMEM((128, 64), jnp.bfloat16, packed=True)
    out = through_a_union(x, plgpu.TMEM(x.shape, x.dtype), halves, [layout, layout])
    assert_same_bits(out, f32(x.view(jnp.bfloat16)))


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="this JAX refuses such a union")
def test_a_member_of_64_rows_has_its_right_half_16_lanes_further_on():
    x, layouts = ramp(64, 64), [plgpu.Layout.WGMMA, plgpu.Layout.TCGEN05]
    out = through_a_union(x, plgpu.TMEM(x.shape, x.dtype), plgpu.TMEM((128, 32), x.dtype), layouts)
    assert_same_bits(out, x.reshape(4, 16, 2, 32).transpose(0, 2, 1, 3).reshape(128, 32))


@pytest.mark.parametrize("in_union", [False, True])
def test_leading_dimensions(in_union):
    def kernel(x, out, tmem):
        tmem = tmem[0] if in_union else tmem
        for i in range(2):
            plgpu.async_store_tmem(tmem.at[i], load(x.at[i], plgpu.Layout.TCGEN05))
        plgpu.commit_tmem()
        for i in range(2):
            out[i] = plgpu.async_load_tmem(tmem.at[1 - i])

    x = ramp(2, 128, 32)
    tmem = plgpu.TMEM(x.shape, x.dtype)
    if in_union and jax.__version_info__ < (0, 12):
        pytest.skip("this JAX cannot size such a member")
    call = launch(kernel, LANE, like(x), plgpu.RefUnion(tmem) if in_union else tmem)
    assert_same_bits(on_b200(call, x), x[::-1])


@under_both_semantics
def test_a_copy_from_smem(semantics):
    def kernel(x, out, smem, tmem, landed, done):
        fetch_all([x], [smem], landed)
        plgpu.async_copy_smem_to_tmem(smem, tmem)
        plgpu.tcgen05_commit_arrive(done)
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(tmem)

    x = ramp(128, 64)
    scratch = operand(128, 64, dtype=x.dtype), plgpu.TMEM(x.shape, x.dtype)
    call = launch(kernel, semantics, like(x), *scratch, plgpu.Barrier(), TENSOR_BARRIER)
    assert_same_bits(on_b200(call, x), x)


def test_a_gather_gives_zeros_for_rows_past_the_end():
    def kernel(x, rows, out, smem, landed):
        fetch_all([x.at[load(rows, plgpu.Layout.TMA_INDICES)]], [smem], landed)
        out[...] = smem[...]

    x, rows = ramp(20, 64), np.arange(32, dtype=np.uint32)[::-1]
    call = launch(kernel, LANE, array(32, 64), plgpu.SMEM((32, 64), x.dtype), plgpu.Barrier())
    assert_same_bits(on_b200(call, x, rows), np.pad(x, ((0, 12), (0, 0)))[rows])


def test_who_takes_which_tile_is_up_to_the_schedule():
    def kernel(out):
        @plgpu.dynamic_scheduling_loop(grid_names=("tile",))
        def _(step):
            out[step.index] = lax.axis_index("tile")

    call = launch(kernel, LANE, array(12, dtype=jnp.int32), grid=(12,), grid_names=("tile",))
    takers = set()
    for policy, seed in [("random", 0), *(("priority", seed) for seed in range(8))]:
        with plsim.simulate("b200", policy=policy, seed=seed):
            takers.add(tuple(call().tolist()))
        assert policy != "random" or takers == {tuple(range(12))}
    assert len(takers) > 1


def test_a_golden_file_holds_a_launch_with_tensor_memory(tmp_path):
    from plsim.golden import backends
    from plsim.golden.recording import Recording

    a, recording = small_integers(0, 128, 64, dtype="f2"), Recording()
    with backends.backend_named("plsim", "b200").running(recording):
        product(a, a, jnp.float32)()
    [golden] = recording.goldens.values()
    golden.save(tmp_path / "product.safetensors")
    assert plsim.golden.check(tmp_path / "product.safetensors").outcome == "same"
    on_hopper = plsim.golden.check(golden, plsim.golden.Rules(chip="h100"))
    assert not on_hopper.passed and "needs Blackwell" in str(on_hopper)
