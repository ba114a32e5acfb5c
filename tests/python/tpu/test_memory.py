"""Loads, stores and views of refs on a TPU, against NumPy, bit for bit."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, ramp, simulated

import plsim

HBM = pl.BlockSpec(memory_space=pl.ANY)
SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
VMEM = pl.BlockSpec(memory_space=pltpu.VMEM)
BITS = {jnp.uint32: 32, jnp.uint16: 16, jnp.uint8: 8, jnp.uint4: 4}


def run(kernel, expected, *args, **options):
    call = pl.pallas_call(kernel, like(expected), **options)
    assert_same_bits(simulated("tpu-v6e", call, *args), expected)


def random_bits(dtype, *shape):
    return np.random.default_rng(0).integers(0, 2 ** BITS[dtype], shape).astype(dtype)


def repacked(array, dtype):
    """Neighbouring rows of a column share a word, the lowest row in the lowest bits."""
    *leading, _, columns = array.shape
    bits = (
        array.astype(np.uint64)[..., None, :]
        >> np.arange(BITS[array.dtype.type], dtype=np.uint64)[:, None]
        & 1
    )
    grouped = bits.reshape(*leading, -1, BITS[dtype], columns)
    return (grouped << np.arange(BITS[dtype], dtype=np.uint64)[:, None]).sum(-2).astype(dtype)


BITS |= {np.dtype(dtype).type: bits for dtype, bits in BITS.items()}
WIDTHS = [jnp.uint32, jnp.uint16, jnp.uint8, jnp.uint4]
WIDTH_PAIRS = [(a, b) for a in WIDTHS for b in WIDTHS if a is not b]


def test_a_masked_store_at_a_dynamic_start():
    def kernel(start, x, mask, out):
        out[...] = jnp.full(out.shape, -1.0)
        pltpu.store(out.at[pl.ds(start[0], 8), :], x[...], mask=mask[...])

    x, mask = ramp(8, 128), np.random.default_rng(0).random((8, 128)) < 0.5
    expected = np.full((24, 128), -1, np.float32)
    expected[5:13][mask] = x[mask]
    run(kernel, expected, np.array([5], np.int32), x, mask, in_specs=[SMEM, VMEM, VMEM])


def test_a_mask_may_hide_rows_that_are_out_of_bounds():
    def kernel(start, x, out):
        out[...] = jnp.zeros_like(out)
        pltpu.store(out.at[pl.ds(start[0], 8), :], x[...], mask=x[...] <= 3 * 128)

    x = ramp(8, 128)
    expected = np.concatenate([np.zeros((5, 128), np.float32), x[:3]])
    run(kernel, expected, np.array([5], np.int32), x, in_specs=[SMEM, VMEM])


@pytest.mark.parametrize(("start", "stride"), [(0, 2), (1, 3), (3, 4)])
def test_strided_stores_and_loads(start, stride):
    def kernel(first, x, out):
        out[...] = jnp.zeros_like(out)
        out[1, pl.ds(first[0], 8, stride), :] = x[pl.ds(1, 8, 2), :]

    x = ramp(16, 128)
    expected = np.zeros((2, 32, 128), np.float32)
    expected[1, start::stride][:8] = x[1::2]
    run(kernel, expected, np.array([start], np.int32), x, in_specs=[SMEM, VMEM])


@pytest.mark.parametrize(
    "dtype", [jnp.bfloat16, jnp.int8, jnp.float8_e4m3fn, jnp.int4, jnp.float4_e2m1fn, np.bool_]
)
def test_a_store_of_packed_rows_keeps_their_neighbours(dtype):
    def kernel(x, out):
        out[...] = x[...]
        out[3:11, :] = x[40:48, :]

    x = np.random.default_rng(0).integers(-3, 4, (64, 128)).astype(dtype)
    expected = x.copy()
    expected[3:11] = x[40:48]
    run(kernel, expected, x)


@pytest.mark.parametrize(("source", "target"), WIDTH_PAIRS)
def test_bitcasts_pair_rows(source, target):
    x = random_bits(source, 2, 64, 128)
    expected = repacked(x, target)

    def of_the_value(x, out):
        out[...] = pltpu.bitcast(x[...], target)

    def of_the_input(x, out):
        out[...] = x.bitcast(target)[...]

    def of_the_output(x, out):
        out.bitcast(source)[...] = x[...]

    for kernel in (of_the_value, of_the_input, of_the_output):
        run(kernel, expected, x)


def test_a_chain_of_views():
    def kernel(index, x, out):
        rows = x.at[index[0], pl.ds(1, 2), :, pl.ds(128, 128)].reshape(64, 128)
        out[...] = rows.bitcast(jnp.uint32).at[pl.ds(8, 16)][...]

    x = random_bits(jnp.uint16, 3, 4, 32, 256)
    expected = repacked(x[2, 1:3, :, 128:].reshape(64, 128), jnp.uint32)[8:24]
    run(kernel, expected, np.array([2], np.int32), x, in_specs=[SMEM, VMEM])


def test_a_dma_between_bitcast_refs():
    def kernel(x, out):
        pltpu.sync_copy(x.bitcast(jnp.uint16).at[pl.ds(16, 16)], out.bitcast(jnp.uint16))

    x = random_bits(jnp.uint32, 16, 128)
    run(kernel, repacked(x[8:], jnp.uint8), x, in_specs=[HBM])


def test_scalars_in_smem():
    def kernel(x, out, total):
        total[0] = 0.0

        @pl.loop(0, 6)
        def _(i):
            total[0] += x[i // 3, i % 3]
            out[i] = total[0]

    x = ramp(2, 3)
    scratch = [pltpu.SMEM((1,), jnp.float32)]
    run(kernel, x.cumsum(), x, in_specs=[SMEM], out_specs=SMEM, scratch_shapes=scratch)


def test_a_dma_may_reach_into_tile_padding():
    def kernel(start, x, out, buffer):
        pltpu.sync_copy(x.at[pl.ds(start[0], 8)], buffer)
        out[...] = buffer[:2, :]

    x = ramp(10, 128)
    scratch = [pltpu.VMEM((8, 128), jnp.float32)]
    run(kernel, x[8:], np.array([8], np.int32), x, in_specs=[SMEM, HBM], scratch_shapes=scratch)


@pytest.mark.parametrize("start", [-1, 9, 2**31 - 1, -(2**31)])
def test_an_access_out_of_bounds_names_its_line(start):
    def kernel(first, x, out):
        out[...] = x[pl.ds(first[0], 8), :]

    call = pl.pallas_call(kernel, like(ramp(8, 128)), in_specs=[SMEM, VMEM])
    with pytest.raises(plsim.KernelError) as caught, plsim.simulate("tpu-v5e"):
        call(np.array([start], np.int32), ramp(16, 128))
    [finding] = caught.value.findings
    assert finding.kind == "out-of-bounds"
    assert str(finding.locations[0]) == f"{__file__}:{kernel.__code__.co_firstlineno + 1}"
