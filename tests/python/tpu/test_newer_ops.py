"""What Pallas gained in JAX 0.12."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, ramp, simulated, small_integers

import plsim

pytestmark = pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="new in JAX 0.12")

X = ramp(8, 128)
HBM = pl.BlockSpec(memory_space=pl.ANY)
PLAIN = {"window_strides": (1, 1), "padding": "SAME", "dimension_numbers": ("NHWC", "HWIO", "NHWC")}


@pytest.mark.parametrize(
    ("image", "weights", "options"),
    [
        ((2, 5, 6, 4), (3, 3, 4, 8), {}),
        ((2, 5, 6, 4), (2, 3, 4, 8), {"window_strides": (2, 3), "padding": ((1, 2), (-1, 0))}),
        (
            (1, 5, 6, 4),
            (2, 2, 4, 3),
            {"lhs_dilation": (2, 1), "rhs_dilation": (1, 3), "padding": ((1, 0), (0, 2))},
        ),
        ((2, 5, 6, 4), (3, 3, 2, 6), {"feature_group_count": 2}),
        ((4, 5, 6, 4), (3, 3, 4, 6), {"batch_group_count": 2}),
        ((2, 4, 5, 6), (8, 4, 3, 2), {"dimension_numbers": ("NCHW", "OIHW", "CWNH")}),
    ],
)
def test_convolution(image, weights, options):
    def convolve(image, weights):
        return lax.conv_general_dilated(image, weights, **PLAIN | options)

    def kernel(image, weights, out):
        out[...] = convolve(image[...], weights[...])

    arrays = small_integers(0, *image), small_integers(1, *weights)
    expected = convolve(*arrays)
    call = pl.pallas_call(kernel, like(expected))
    np.testing.assert_array_equal(simulated("tpu-v6e", call, *arrays), expected)


def test_a_reversed_window_with_an_accumulator_and_its_label():
    def kernel(image, weights, start, out):
        out[...] = pltpu.conv(
            image[...], weights[...], start[...], **PLAIN, window_reversal=(True, False)
        )

    image, weights, start = (
        small_integers(0, *shape) for shape in [(1, 4, 4, 2), (3, 2, 2, 2), (1, 4, 4, 2)]
    )
    with plsim.simulate("tpu-v6e") as sim:
        out = pl.pallas_call(kernel, like(start))(image, weights, start)
    expected = start + lax.conv_general_dilated(image, weights[::-1], **PLAIN)
    np.testing.assert_array_equal(out, expected)
    assert sim.launches[0].fidelity.label == "assumed"


def test_a_convolution_spreads_an_undefined_element_over_its_window_only():
    def kernel(weights, out, image):
        image[:, 1:] = jnp.ones((1, 7, 8, 128))
        out[...] = lax.conv_general_dilated(image[...], weights[...], **PLAIN)

    shape = jax.ShapeDtypeStruct((1, 8, 8, 128), np.float32)
    call = pl.pallas_call(kernel, shape, scratch_shapes=[pltpu.VMEM(shape.shape, shape.dtype)])
    with (
        pytest.raises(plsim.KernelError, match=r"out\[0, 0:2, 0:8, 0:128\]"),
        plsim.simulate("v6e"),
    ):
        call(np.ones((3, 3, 128, 128), np.float32))


@pytest.mark.parametrize("space", ["HBM", "VMEM", None])
def test_the_memory_space_of_an_operand(space):
    def kernel(x, out):
        in_hbm, in_vmem = (pltpu.has_memory_space(x, each) for each in (pltpu.HBM, pltpu.VMEM))
        out[...] = jnp.full(out.shape, 1.0 * in_hbm + 2.0 * in_vmem)

    def call(x):
        x = pltpu.with_memory_space_constraint(x, getattr(pltpu, space)) if space else x
        return pl.pallas_call(kernel, like(X), in_specs=[HBM])(x)

    assert simulated("tpu-v6e", call, X)[0, 0] == (2 if space == "VMEM" else 1)


def test_a_power_state_changes_nothing():
    def kernel(x, out):
        pltpu.request_p_state(1)
        out[...] = x[...]

    assert_same_bits(simulated("tpu-7x", pl.pallas_call(kernel, like(X)), X), X)


def test_a_pipeline_that_the_compiler_emits():
    def kernel(x, out):
        def step(x, out):
            out[...] = x[...] + pl.program_id(0)

        rows = pl.BlockSpec((8, 128), lambda i: (i, 0))
        pltpu.emit_pipeline(step, grid=(3,), in_specs=[rows], out_specs=[rows])(x, out)

    x = ramp(24, 128)
    params = pltpu.CompilerParams(use_compiler_pipeline_emitter=True)
    mesh = pltpu.TensorCoreMesh(axis_name="core", num_cores=1)
    with jax._src.config.use_emit_pipeline_primitive(True):
        out = simulated("tpu-v5p", pl.kernel(kernel, like(x), mesh=mesh, compiler_params=params), x)
    np.testing.assert_array_equal(out, x + np.arange(24)[:, None] // 8)
