"""Arrays that a launch cannot use in place: packed ones, and those that several schedules share."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, simulated

import plsim

HBM = pl.BlockSpec(memory_space=pl.ANY)


def numbers(dtype, *shape):
    return np.random.default_rng(len(shape)).integers(-2, 2, shape).astype(dtype)


@pytest.mark.parametrize("schedules", [1, 3])
@pytest.mark.parametrize("donate", [(), (1,)], ids=["kept", "donated"])
@pytest.mark.parametrize("dtype", [jnp.int2, jnp.int4, jnp.float4_e2m1fn, np.int8])
@pytest.mark.parametrize("page_shape", [(32, 128), (3, 5)])
def test_an_update_of_a_cache_leaves_the_rest(page_shape, dtype, donate, schedules):
    def kernel(page, cache, out, old):
        pltpu.sync_copy(cache.at[3], old)
        pltpu.sync_copy(out.at[3], out.at[0])
        pltpu.sync_copy(page, out.at[3])

    page, cache = numbers(dtype, *page_shape), numbers(dtype, 7, *page_shape)
    call = pl.pallas_call(
        kernel,
        (like(cache), like(page)),
        in_specs=[HBM, HBM],
        out_specs=(HBM, HBM),
        input_output_aliases={1: 0},
    )
    with plsim.simulate("v6e", schedules=schedules):
        out, old = jax.jit(call, donate_argnums=donate)(page, jnp.asarray(cache))
    assert_same_bits(old, cache[3])
    assert_same_bits(out, np.stack([cache[3], *cache[1:3], page, *cache[4:]]))


def test_a_write_to_an_input_with_no_alias_does_not_reach_the_caller():
    def kernel(x, out):
        pltpu.sync_copy(x.at[1], x.at[0])
        pltpu.sync_copy(x, out)

    before = numbers(np.int32, 3, 8, 128)
    x = jnp.asarray(before)
    with pytest.warns(plsim.KernelWarning, match="alias"), plsim.simulate("v5e"):
        out = pl.pallas_call(kernel, like(x), in_specs=[HBM], out_specs=HBM)(x)
    assert_same_bits(out, before[[1, 1, 2]])
    assert_same_bits(x, before)


def test_schedules_that_write_different_pages_of_a_cache_differ():
    def kernel(cache, out, semaphore, other):
        copy = pltpu.async_copy(cache.at[0], out.at[1], semaphore)
        pltpu.async_copy(cache.at[0], out.at[2], other).wait()
        has_landed = pl.semaphore_read(semaphore) > 0
        copy.wait()
        pltpu.sync_copy(cache.at[0], out.at[jnp.where(has_landed, 4, 6)])

    cache = numbers(np.int32, 8, 8, 128)
    call = pl.pallas_call(
        kernel,
        like(cache),
        in_specs=[HBM],
        out_specs=HBM,
        scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
        input_output_aliases={0: 0},
    )
    with pytest.raises(plsim.KernelError, match=r"different values in .*`out\[4:7, "):
        simulated("v5e", call, cache, schedules=12)
