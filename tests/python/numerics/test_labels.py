"""A launch is called bit-exact only if nothing in it leaves the chip a choice."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import plsim

pytestmark = pytest.mark.filterwarnings("ignore::plsim.KernelWarning")


def is_bit_exact(chip, function, *values):
    def kernel(*refs):
        refs[-1][...] = function(*(ref[...] for ref in refs[:-1]))

    arrays = [jnp.full((8, 128), value) for value in values]
    out = jax.ShapeDtypeStruct((8, 128), arrays[0].dtype)
    call = plgpu.kernel(kernel, out_type=out) if chip == "h100" else pl.pallas_call(kernel, out)
    with plsim.simulate(chip) as sim:
        call(*arrays)
    return sim.launches[0].fidelity.bit_exact


@pytest.mark.parametrize("chip", ["h100", "v5e"])
@pytest.mark.parametrize(
    "function, fine, unspecified",
    [
        (lax.div, (7, 2), (7, 0)),
        (lax.div, (-(2**31), 1), (-(2**31), -1)),
        (lax.rem, (7, 2), (7, 0)),
        (lax.shift_left, (7, 31), (7, 32)),
        (lax.shift_right_logical, (7, 0), (7, -1)),
        (lax.shift_right_arithmetic, (7, 31), (7, 40)),
    ],
)
def test_an_integer_op_is_exact_only_for_operands_that_it_defines(
    chip, function, fine, unspecified
):
    assert is_bit_exact(chip, function, *fine)
    assert not is_bit_exact(chip, function, *unspecified)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c: a * b + c,
        lambda a, b, c: c - a * b,
        lambda a, b, c: -(a * b) + c,
        lambda a, b, c: jnp.square(a) - c,
        lambda a, b, c: a / b,
    ],
)
def test_gpu_arithmetic_that_ptx_leaves_open(function):
    assert not is_bit_exact("h100", function, 1.1, 1.3, 1.43)


def test_gpu_sums_and_products_alone_are_exact():
    assert is_bit_exact("h100", lambda a, b, c: (a + b) * c, 1.1, 1.3, 1.43)


@pytest.mark.parametrize("is_seeded", [False, True])
def test_random_bits_are_known_only_after_a_seed(is_seeded):
    def draw(x):
        if is_seeded:
            pltpu.prng_seed(1)
        return pltpu.prng_random_bits(x.shape).astype(jnp.int32)

    assert is_bit_exact("v4", draw, 0) == is_seeded


@pytest.mark.parametrize("kind", [pltpu.SemaphoreType.REGULAR, pltpu.SemaphoreType.DMA])
def test_the_unit_of_a_dma_semaphore_is_not_known(kind):
    is_dma = kind is pltpu.SemaphoreType.DMA

    def kernel(x, out, buffer, semaphore):
        copy = pltpu.make_async_copy(x, buffer, semaphore)
        copy.start() if is_dma else pl.semaphore_signal(semaphore)
        out[0] = lax.while_loop(lambda n: n == 0, lambda _: pl.semaphore_read(semaphore), 0)
        copy.wait() if is_dma else pl.semaphore_wait(semaphore)

    x = np.ones((8, 128), np.float32)
    call = pl.pallas_call(
        kernel,
        np.int32([0]),
        out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
        scratch_shapes=[pltpu.VMEM(x.shape, x.dtype), kind],
    )
    with plsim.simulate("v6e") as sim:
        call(x)
    assert sim.launches[0].fidelity.bit_exact != is_dma
