"""The misses and false alarms that docs/memory-model.md lists."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from verdicts import (
    ONES,
    SEM,
    SMEM,
    TILE,
    VMEM,
    assert_found,
    assert_silent,
    integers,
    on_blocks,
    only,
    other_device,
    program,
    simulation_of,
)


def test_miss_undefined_values_do_not_cross_programs():
    def copy(x, out):
        out[...] = x[...]

    def two_programs():
        empty = jax.jit(lambda: lax.empty(TILE.shape, TILE.dtype))()
        assert np.isnan(pl.pallas_call(copy, TILE)(empty)).all()

    assert_silent(simulation_of("tpu-v5e", two_programs))


def test_miss_alignment_of_plain_gpu_vectors():
    def kernel(start, x, out):
        layout = plgpu.Layout.WG_STRIDED((512,), vec_size=4)
        out[...] = plgpu.layout_cast(x[pl.ds(start[0], 512)], layout)

    call = plgpu.kernel(kernel, out_type=integers(512))
    launch = program(call, np.ones(1, np.int32), np.ones(1024, np.int32))
    assert_silent(simulation_of("h100", launch))


def test_miss_proxy_fence_between_two_scopes():
    def kernel(x, out, landed):
        def write(smem):
            smem[...] = x[...]

        def load(smem):
            plgpu.copy_gmem_to_smem(x, smem, landed)
            plgpu.barrier_wait(landed)
            out[...] = smem[...]

        pl.run_scoped(write, SMEM)
        pl.run_scoped(load, SMEM)

    call = plgpu.kernel(kernel, out_type=TILE, scratch_types=[plgpu.Barrier()])
    assert_silent(simulation_of("h100", program(call, ONES), strict=True))


def test_miss_undefined_values_that_are_overwritten():
    def kernel(x, out):
        out[...] += x[...]
        out[...] = jnp.zeros_like(out)  # meant to come first

    assert_silent(simulation_of("tpu-v5e", program(pl.pallas_call(kernel, TILE), ONES)))


def test_miss_registers_can_keep_blocks_from_being_resident():
    """Sixteen blocks fit on each of 132 SMs only if a thread needs at most 32 registers."""
    blocks = 132 * 16

    def kernel(out):
        arrived = pl.get_global(SEM)
        pl.semaphore_signal(arrived)
        pl.semaphore_wait(arrived, blocks, decrement=False)
        out[lax.axis_index("block")] = 1

    assert_silent(simulation_of("h100", program(on_blocks(blocks, kernel, integers(blocks)))))


def test_miss_lanes_of_one_warpgroup():
    def kernel(x, out, smem):
        smem[...] = x[...]
        out[...] = jnp.full_like(out, smem[7, 127])  # which another warp has written

    unsafe = plgpu.CompilerParams(unsafe_no_auto_barriers=True)
    call = plgpu.kernel(kernel, out_type=TILE, scratch_types=[SMEM], compiler_params=unsafe)
    assert_silent(simulation_of("h100", program(call, ONES)))


@pytest.mark.skipif(jax.__version_info__ >= (0, 12, 2), reason="this JAX has no relaxed signal")
def test_miss_counts_more_than_four_changes_old():
    """The relaxed flag orders nothing, so PTX would let the read return 0 or 1 as well."""

    def kernel(seen):
        counter, flag = pl.get_global(SEM), pl.get_global(SEM)

        @only("block", 0)
        def _():
            for _ in range(6):
                pl.semaphore_signal(counter)
            plgpu.semaphore_signal_parallel(plgpu.SemaphoreSignal(flag, device_id=None))

        @only("block", 1)
        def _():
            pl.semaphore_wait(flag)
            seen[0] = pl.semaphore_read(counter)

    launch, counts = program(on_blocks(2, kernel, integers(1))), set()
    for seed in range(40):
        simulation_of("h100", lambda: counts.add(int(launch()[0][0])), seed=seed, strict=True)
    assert counts == {2, 3, 4, 5, 6}


def test_false_alarm_unordered_multimem_stores():
    def kernel(x, out, done):
        value = plgpu.layout_cast(x[...], plgpu.Layout.WG_STRIDED((8, 128), vec_size=4))
        plgpu.multimem_store(value, out, "x")
        pl.semaphore_signal(done, device_id=other_device())
        pl.semaphore_wait(done)

    call = plgpu.kernel(kernel, out_type=TILE, scratch_types=[SEM])
    assert_found(simulation_of("h100", program(call, ONES, devices=2)), "race", says="multimem")


def test_false_alarm_arithmetic_never_discards_an_undefined_integer():
    def kernel(out, scratch):
        bits = pltpu.bitcast(scratch[...], jnp.int32)
        out[...] = bits ^ bits

    call = pl.pallas_call(kernel, integers(8, 128), scratch_shapes=[VMEM])
    assert_found(simulation_of("tpu-v5e", program(call)), "uninitialized")
