"""Large values are read in place and sums are kept in place, which must not show."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, ramp, simulated, small_integers

X = ramp(64, 128)


def by_store(scratch, zeros, semaphore):
    scratch[...] = jnp.zeros_like(scratch)


def by_view(scratch, zeros, semaphore):
    scratch.bitcast(jnp.int32).at[8:16][...] = jnp.zeros((8, 128), jnp.int32)


def by_copy(scratch, zeros, semaphore):
    pltpu.async_copy(zeros, scratch, semaphore).wait()


def in_branch(scratch, zeros, semaphore):
    pl.when(pl.program_id(0) == 0)(lambda: by_store(scratch, zeros, semaphore))


def in_loop(scratch, zeros, semaphore):
    pl.loop(0, 2)(lambda _: by_store(scratch, zeros, semaphore))


@pytest.mark.parametrize("rename", [lambda x: x, lambda x: x.reshape(8, 8, 128)])
@pytest.mark.parametrize("overwrite", [by_store, by_view, by_copy, in_branch, in_loop])
def test_a_loaded_value_outlives_its_memory(overwrite, rename):
    def kernel(x, zeros, out, scratch, semaphore):
        scratch[...] = x[...]
        kept = rename(scratch[...])
        overwrite(scratch, zeros, semaphore)
        out[...] = (kept + 1).reshape(X.shape)

    scratch = [pltpu.VMEM(X.shape, X.dtype), pltpu.SemaphoreType.DMA]
    call = pl.pallas_call(kernel, like(X), grid=1, scratch_shapes=scratch)
    assert_same_bits(simulated("v5e", call, X, np.zeros_like(X)), X + 1)


def test_a_store_may_overlap_the_load_of_its_value():
    def kernel(x, out):
        out[...] = x[...]
        out[8:] = out[:-8]

    assert_same_bits(simulated("v5e", pl.pallas_call(kernel, like(X)), X), np.r_[X[:8], X[:-8]])


def test_a_value_carried_through_a_loop_is_a_copy():
    def kernel(x, out):
        def swap(_, carried):
            before = out[...]
            out[...] = carried + 1
            return before

        out[...] = x[...]
        out[...] += lax.fori_loop(0, 3, swap, x[...] * 2)

    assert_same_bits(simulated("v5e", pl.pallas_call(kernel, like(X)), X), 2 * X + 1)


def test_an_accumulator_may_be_used_again():
    a, b = small_integers(0, 128, 128), small_integers(1, 128, 128)

    def kernel(a, b, out):
        start = a[...] + 1
        once = start + a[...] @ b[...]
        out[...] = lax.fori_loop(0, 2, lambda _, total: total + (start + b[...] @ a[...]), once)

    expected = 3 * (a + 1) + a @ b + 2 * b @ a
    assert_same_bits(simulated("v5e", pl.pallas_call(kernel, like(a)), a, b), expected)
