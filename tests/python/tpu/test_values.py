"""Ops on values, control flow and printing in a TPU kernel, against JAX on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, normal, ramp, simulated, small_integers

import plsim

SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
WHOLE = small_integers(0, 16, 256) * 3 + small_integers(1, 16, 256)
INTEGERS = np.random.default_rng(0).integers(-(2**31), 2**31, (8, 128)).astype(np.int32)


def in_kernel(function, *args):
    def kernel(*refs):
        refs[-1][...] = function(*(ref[...] for ref in refs[:-1]))

    return simulated(
        "tpu-v6e", lambda *x: pl.pallas_call(kernel, jax.eval_shape(function, *x))(*x), *args
    )


EXACT = {
    "arithmetic": lambda x: abs(x) * x - jnp.maximum(x, 1) + jnp.floor(x / 4),
    "where": lambda x: jnp.where((x > 1) & ~(x == 4), x, 9.0),
    "row sum": lambda x: x.sum(1, keepdims=True),
    "column max": lambda x: x.max(0, keepdims=True),
    "total": lambda x: x - x.sum(),
    "any": lambda x: (x > 7).any(1, keepdims=True),
    "transpose": lambda x: x.T,
    "transpose of three": lambda x: x.reshape(2, 8, 256).transpose(1, 0, 2),
    "slice": lambda x: x[8:, 128:],
    "concatenate": lambda x: jnp.concatenate([x[:, 128:], x, x[:, :128]], axis=1),
    "broadcast": lambda x: x[:1] + x[:, :1],
    "iota": lambda x: x + lax.broadcasted_iota(jnp.int32, x.shape, 1),
    "gather": lambda x: jnp.take_along_axis(x[:8, :128], abs(x[8:, :128]).astype(jnp.int32), 1),
    "narrowing": lambda x: (x.astype(jnp.bfloat16) * 3).astype(jnp.int32).astype(jnp.int8),
    "matmul": lambda x: x @ x.T,
    "matmul of a transposed left side": lambda x: jnp.einsum("km,kn->mn", x, x[:, :128]),
    "batched matmul": lambda x: jnp.einsum("bmk,bnk->bmn", *[x.reshape(2, 8, 256)] * 2),
    "integer matmul": lambda x: jnp.dot(
        x.astype(jnp.int8), x.T.astype(jnp.int8), preferred_element_type=jnp.int32
    ),
    "swapping loop": lambda x: lax.fori_loop(0, 5, lambda _, p: (p[1], p[0] + p[1]), (x, x + 1))[0],
    "rotating loop": lambda x: lax.fori_loop(
        0, 4, lambda _, p: (p[1], p[2], p[0]), (x, x + 1, x + 2)
    )[0],
    "while": lambda x: lax.while_loop(lambda y: y.max() < 100, lambda y: 2 * y, x),
    "switch": lambda x: lax.switch(
        (x.max() - 7).astype(jnp.int32), [lambda: x, lambda: x + 1, lambda: x + 2]
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_ops(name):
    np.testing.assert_array_equal(in_kernel(EXACT[name], WHOLE), EXACT[name](jnp.asarray(WHOLE)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x + (x >> 3) - (x << 5),
        lambda x: x // 7 + x % 5,
        lambda x: lax.population_count(x) + lax.clz(x),
        lambda x: (x.astype(jnp.uint32) // 3 >> 1).astype(jnp.int16),
    ],
)
def test_integer_ops(function):
    assert_same_bits(in_kernel(function, INTEGERS), function(jnp.asarray(INTEGERS)))


@pytest.mark.parametrize(
    "function",
    [jnp.exp, jnp.log, jnp.tanh, jnp.sqrt, lax.rsqrt, jnp.sin, jax.nn.sigmoid, jax.nn.gelu],
)
def test_elementary_functions(function):
    x = np.abs(normal(0, 8, 128)) + np.float32(0.1)
    np.testing.assert_allclose(in_kernel(function, x), function(x), rtol=1e-5, atol=1e-6)


def test_roll_with_a_stride():
    def kernel(shift, x, out):
        out[...] = pltpu.roll(x[...], shift[0], 1, stride=2, stride_axis=0)

    x = ramp(8, 128)
    call = pl.pallas_call(kernel, like(x), in_specs=[SMEM, pl.BlockSpec()])
    expected = np.stack([np.roll(row, 130 + 2 * i) for i, row in enumerate(x)])
    assert_same_bits(simulated("tpu-v5e", call, np.array([130], np.int32), x), expected)


def test_debug_print(capfd):
    def kernel(x, out):
        out[...] = x[...]
        pl.debug_print("step {} of {}", pl.program_id(0) - 1, jnp.int32(2))
        pl.debug_print("sum", x[...].sum())
        pl.debug_print("corner: {}", x[:2, :2])
        pl.debug_print("{}", jnp.broadcast_to(x[:1, :2].astype(jnp.int32), (2, 1, 2)))

    x = ramp(8, 128)
    with plsim.simulate("tpu-v5e") as sim:
        pl.pallas_call(kernel, like(x), grid=(1,))(x)
    expected = (
        "step -1 of 2\nsum f32[] 524800\n"
        "corner: f32[2,2] {\n  { 1, 2 },\n  { 129, 130 }\n}\n"
        "s32[2,1,2] {\n{\n  { 1, 2 }\n},\n{\n  { 1, 2 }\n}\n}\n"
    )
    assert sim.launches[0].printed == expected
    assert capfd.readouterr() == ("", expected)


def test_a_launch_says_which_lines_keep_it_from_being_bit_exact():
    def copies(x, out):
        out[...] = x[...]

    def exponentiates(flag, x, out):
        out[...] = x[...]

        @pl.when(flag[0] > 0)
        def _():
            out[...] = jnp.exp(x[...])

    x = ramp(8, 128) / 1024
    with plsim.simulate("tpu-v4") as sim:
        pl.pallas_call(copies, like(x))(x)
        for flag in (0, 1):
            pl.pallas_call(exponentiates, like(x), in_specs=[SMEM, pl.BlockSpec()])(
                np.array([flag], np.int32), x
            )
    assert [launch.fidelity.label for launch in sim.launches] == ["exact", "exact", "bounded"]
    assert [launch.fidelity.bit_exact for launch in sim.launches] == [True, True, False]
    [note] = sim.launches[2].fidelity.notes
    assert (note.op, note.location.line) == ("math.exp", exponentiates.__code__.co_firstlineno + 5)
    assert "ulp" in note.evidence


def test_a_nan_differs_from_everything():
    def kernel(x, out):
        out[...] = jnp.isnan(x[...]) + 2 * x[...].astype(bool) + 4 * (x[...] != 1)

    x = np.resize(np.float32([np.nan, 0, 1, 2]), (8, 128))
    out = simulated("tpu-v5e", pl.pallas_call(kernel, like(x.view(np.int32))), x)
    assert out[0, :4].tolist() == [7, 4, 2, 6]


def test_a_matrix_times_a_vector_keeps_all_of_float32():
    x, ones = np.full((8, 128), 1 + 2**-12, np.float32), np.ones((128, 128), np.float32)
    assert in_kernel(jnp.dot, x, ones[0])[0] == 128 + 2**-5
    assert in_kernel(jnp.dot, x, ones)[0, 0] == 128
