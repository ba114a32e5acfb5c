"""wgmma, atomics, reductions, elementwise ops and printing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hopper import array, fetch, launch, load, on_blocks, on_h100, tiled, under_both_semantics
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from kernel_helpers import assert_same_bits, f32, like, normal, ramp, small_integers

import plsim

WGMMA = plgpu.Layout.WGMMA


def product(semantics, a, b, accumulator, left=lambda a: a, right=lambda b: b):
    def kernel(a_gmem, b_gmem, out, a_smem, b_smem, barrier):
        fetch(a_gmem, a_smem, barrier)
        fetch(b_gmem, b_smem, barrier)

        def twice(acc):
            for _ in range(2):
                plgpu.wgmma(acc, left(a_smem), right(b_smem))
            plgpu.wgmma_wait(0)
            return acc[...]

        out[...] = pl.run_scoped(twice, plgpu.ACC((64, 64), accumulator)).astype(out.dtype)

    scratch = [tiled(*each.shape, dtype=each.dtype) for each in (a, b)]
    out_type = array(64, 64, dtype=jnp.int32 if accumulator == jnp.int32 else jnp.float32)
    return on_h100(launch(kernel, semantics, out_type, *scratch, plgpu.Barrier()), a, b)


@under_both_semantics
@pytest.mark.parametrize(
    ("operand", "accumulator"),
    [
        (jnp.float16, jnp.float16),
        (jnp.bfloat16, jnp.float32),
        (jnp.float32, jnp.float32),
        (jnp.float8_e4m3fn, jnp.float32),
        (jnp.float8_e5m2, jnp.float16),
        (jnp.int8, jnp.int32),
    ],
)
def test_wgmma_with_a_transposed_right_side(semantics, operand, accumulator):
    a, b = (small_integers(seed, 64, 128, dtype=operand) for seed in (0, 1))
    out = product(semantics, a, b, accumulator, right=lambda b: b.T)
    np.testing.assert_array_equal(f32(out), 2 * f32(a) @ f32(b).T)


@under_both_semantics
@pytest.mark.parametrize("left", ["registers", "transposed"])
def test_wgmma_takes_its_left_side_from(semantics, left):
    a, b = (small_integers(seed, 64, 64, dtype=jnp.float16) for seed in (0, 1))
    view = (lambda a: a[...]) if left == "registers" else (lambda a: a.T)
    expected = 2 * (f32(a) if left == "registers" else f32(a).T) @ f32(b)
    np.testing.assert_array_equal(product(semantics, a, b, jnp.float32, view), expected)


@under_both_semantics
def test_an_accumulator_can_start_from_a_value(semantics):
    def kernel(a_gmem, c, out, a, b, barrier):
        fetch(a_gmem, a, barrier)
        fetch(a_gmem, b, barrier)
        start = plgpu.ACC.init(load(c, WGMMA))
        out[...] = pl.run_state(lambda acc: plgpu.wgmma(acc, a, b))(start)

    a, c = small_integers(0, 64, 64, dtype=jnp.float16), ramp(64, 64)
    call = launch(kernel, semantics, like(c), *[tiled(64, 64, dtype=a.dtype)] * 2, plgpu.Barrier())
    np.testing.assert_array_equal(on_h100(call, a, c), f32(a) @ f32(a) + c)


@under_both_semantics
@pytest.mark.parametrize(
    ("atomic", "reference"),
    [("add", np.add), ("min", np.minimum), ("max", np.maximum), ("and", np.bitwise_and)],
)
def test_atomics_of_many_blocks(semantics, atomic, reference):
    def reduce(x):
        total = jax.new_ref(x[0])

        def kernel(x):
            getattr(plgpu, f"atomic_{atomic}")(total, x[1 + lax.axis_index("b")])

        on_blocks(4, kernel, semantics)(x)
        return total[...]

    x = np.random.default_rng(0).integers(-99, 99, (5, 128), np.int32)
    assert_same_bits(on_h100(reduce, x), reference.reduce(x, dtype=np.int32))


def mapped(semantics, function, x, layout=None):
    def kernel(x, out):
        out[...] = function(load(x, layout) if layout else x[...])

    return on_h100(launch(kernel, semantics, jax.eval_shape(function, x)), x)


@under_both_semantics
@pytest.mark.parametrize("reduce", [jnp.sum, jnp.max])
def test_a_reduction_along_rows(semantics, reduce):
    x = small_integers(0, 64, 64)
    assert_same_bits(mapped(semantics, lambda x: reduce(x, 1), x, WGMMA), reduce(x, 1))


EXACT = {
    "select": lambda x: jnp.where(x > 0, -x, jnp.abs(x)),
    "to integers": lambda x: ((100 * x).astype(jnp.int32) >> 2) ^ 5,
    "to bf16": lambda x: x.astype(jnp.bfloat16),
    "bits": lambda x: lax.bitcast_convert_type(x, jnp.uint32) // 3,
    "round": lambda x: jnp.round(4 * x),
}


@under_both_semantics
@pytest.mark.parametrize("name", EXACT)
def test_exact_elementwise_ops(semantics, name):
    x = normal(0, 128)
    assert_same_bits(mapped(semantics, EXACT[name], x), EXACT[name](jnp.asarray(x)))


@under_both_semantics
def test_elementary_functions(semantics):
    def function(x):
        return jnp.exp(x) + jnp.tanh(x) + lax.rsqrt(1 + x**2) + jnp.log(1 + x * x)

    x = normal(0, 128)
    np.testing.assert_allclose(mapped(semantics, function, x), function(x), rtol=1e-5, atol=1e-6)


@under_both_semantics
def test_debug_print(semantics):
    def kernel(x, out):
        pl.debug_print("block {} has {}", lax.axis_index("b"), x[1])
        pl.debug_print("{}", -x[0])
        out[...] = x[...]

    x = ramp(128, dtype=np.int32)
    with plsim.simulate("h100") as sim:
        launch(kernel, semantics, like(x), grid=(1,), grid_names=("b",))(x)
    assert sim.launches[0].printed == "block 0 has 2\n4294967295\n"


def test_logistic_takes_the_steps_of_the_installed_jax():
    def kernel(x, out):
        out[...] = lax.logistic(x[...])

    x = np.full(256, -12, np.float16)
    with plsim.simulate("h100"):
        out = plgpu.kernel(kernel, out_type=x)(x)
    # Before 0.12, 1 / (1 + exp(12)) overflows in half precision.
    assert out[0] == (np.exp(x[0]) if jax.__version_info__ >= (0, 12, 2) else 0)
