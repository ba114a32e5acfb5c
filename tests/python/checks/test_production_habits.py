"""What production kernels do on purpose is silent, and the bug next to each habit is found."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from verdicts import (
    DMA,
    HBM,
    ONES,
    SCALARS,
    TILE,
    VMEM,
    assert_silent,
    other_device,
    program,
    simulation_of,
    twins,
)

import plsim

needs_new_jax = pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="new in JAX 0.12")


@twins("tpu-v6e", "semaphore-leak", "has not been awaited")
def test_a_dma_of_no_bytes_needs_no_wait(bug):
    def kernel(rows, x, out, buffer, sem):
        window = pl.ds(0, rows[0])
        pltpu.make_async_copy(x.at[window], buffer.at[window], sem).start()  # here
        out[...] = jnp.zeros_like(out)

    call = pl.pallas_call(kernel, TILE, in_specs=[SCALARS, HBM], scratch_shapes=[VMEM, DMA])
    return program(call, np.int32([8 if bug else 0]), ONES)


@twins("tpu-v6e", "race", "another DMA on the same semaphore")
def test_a_dma_of_no_bytes_cannot_supply_another_ones_wait(bug):
    def kernel(rows, x, out, first, second, sem):
        window = pl.ds(0, rows[0])
        other = pltpu.make_async_copy(x.at[window], second.at[window], sem)
        copy = pltpu.make_async_copy(x, first, sem)
        copy.start()  # here
        other.start()
        copy.wait()
        out[...] = first[...]  # here
        other.wait()

    call = pl.pallas_call(kernel, TILE, in_specs=[SCALARS, HBM], scratch_shapes=[VMEM, VMEM, DMA])
    return program(call, np.int32([8 if bug else 0]), ONES)


def with_union(body):
    def kernel(x, out, sem):
        union = pl.RefUnion(VMEM, (VMEM, VMEM))
        pl.run_scoped(lambda union: body(x, out, sem, *union), union)

    return program(pl.pallas_call(kernel, TILE, in_specs=[HBM], scratch_shapes=[DMA]), ONES)


@needs_new_jax
@twins("tpu-v6e", "uninitialized", "another group of its RefUnion may have overwritten")
def test_a_group_of_a_union_is_read_after_another_is_written(bug):
    def body(x, out, sem, alone, pair):
        alone[...] = jnp.ones_like(alone)
        early = None if bug else alone[...]
        for member in pair:
            member[...] = jnp.ones_like(member)
        out[...] = pair[0][...] + pair[1][...] + (alone[...] if bug else early)  # here

    return with_union(body)


@needs_new_jax
@twins("tpu-v6e", "race", "may still be in use")
def test_a_group_of_a_union_is_written_under_a_dma_of_another(bug):
    def body(x, out, sem, alone, pair):
        copy = pltpu.make_async_copy(x, alone, sem)
        copy.start()  # here
        None if bug else copy.wait()
        pair[1][...] = jnp.ones_like(out)  # here
        copy.wait() if bug else None
        out[...] = pair[1][...]

    return with_union(body)


@needs_new_jax
def test_a_union_takes_the_room_of_its_largest_group():
    launch = with_union(lambda x, out, *_: out.set(jnp.ones_like(out)))

    def plain(x, out, sem):
        pl.run_scoped(lambda *_: out.set(jnp.ones_like(out)), VMEM, VMEM)

    other = program(pl.pallas_call(plain, TILE, in_specs=[HBM], scratch_shapes=[DMA]), ONES)
    peaks = {
        simulation_of("tpu-v6e", x).launches[0].counters.peak_vmem_bytes for x in (launch, other)
    }
    assert len(peaks) == 1


def with_padded(body):
    def kernel(x, out):
        body(pl.pad_ref(x, (16, 128)), out)

    return program(pl.pallas_call(kernel, TILE), ONES[:6])


def first_rows(value, count):
    return jnp.where(jax.lax.broadcasted_iota(int, value.shape, 0) < count, value, 0)


@needs_new_jax
@twins("tpu-v6e", "uninitialized", "beyond the edge")
def test_the_padding_of_a_ref_is_undefined(bug):
    def body(padded, out):
        out[...] = first_rows(padded[:8], 7 if bug else 6) + first_rows(padded[8:], 0)  # here

    return with_padded(body)


@needs_new_jax
@twins("tpu-v6e", "out-of-bounds")
def test_the_padding_of_a_ref_cannot_be_written(bug):
    def body(padded, out):
        padded[5 + bug] = jnp.ones(128)  # here
        out[...] = first_rows(padded[:8], 6)

    return with_padded(body)


def barrier_kernel(body, **params):
    params = plgpu.CompilerParams(collective_id=0, **params)
    return plgpu.kernel(body, out_type=TILE, compiler_params=params)


@needs_new_jax
@twins("h100", "race", "may not have entered")
def test_gpu_barrier_semaphores_stand_in_for_the_barrier_that_is_skipped(bug):
    def kernel(x, out):
        def meet(index):
            pl.semaphore_signal(plgpu.get_barrier_semaphore().at[index], device_id=other_device())
            pl.semaphore_wait(plgpu.get_barrier_semaphore().at[index])

        None if bug else meet(3)
        plgpu.remote_ref(out, other_device())[...] = x[...]  # here
        meet(1000)

    return program(barrier_kernel(kernel, skip_device_barrier=True), ONES, devices=2)


@needs_new_jax
def test_gpu_barrier_semaphores_keep_their_counts_and_leave_the_launchs_barrier_alone():
    def send(x, out):
        plgpu.remote_ref(out, other_device())[...] = x[...]
        for index in (5, 6):
            pl.semaphore_signal(plgpu.get_barrier_semaphore().at[index], device_id=other_device())
        pl.semaphore_wait(plgpu.get_barrier_semaphore().at[5])

    def receive(x, out):
        pl.semaphore_wait(plgpu.get_barrier_semaphore().at[6])
        out[...] = x[...]

    def both(x):
        return barrier_kernel(receive)(barrier_kernel(send)(x))

    assert_silent(simulation_of("h100", program(both, ONES, devices=2)))


@twins("tpu-v6e", "misaligned", "only the size of a window", severity="warning")
def test_a_false_promise_about_a_size(bug):
    def kernel(rows, x, out):
        out[...] = jnp.zeros_like(out)
        window = pl.ds(0, pl.multiple_of(rows[0], 8))  # here
        pltpu.sync_copy(x.at[window], out.at[window])

    call = pl.pallas_call(kernel, TILE, in_specs=[SCALARS, HBM])
    return program(call, np.int32([5 if bug else 8]), ONES)


def accumulating_through_an_alias(bug):
    def kernel(total, out):
        @pl.when(pl.program_id(1) == 0)
        def _():
            out[...] = total[...]

        out[...] = (total if bug else out)[...] + 1

    block = pl.BlockSpec((8, 128), lambda i, _: (i, 0))
    specs = {"grid": (2, 3), "in_specs": [block], "out_specs": block}
    x = np.tile(ONES, (2, 1))
    return program(pl.pallas_call(kernel, x, **specs, input_output_aliases={0: 0}), x)


test_an_input_is_read_after_a_step_wrote_its_alias = twins(
    "tpu-v6e", "block-revisit", "aliased output block", severity="warning"
)(accumulating_through_an_alias)


@pytest.mark.filterwarnings("ignore::plsim.KernelWarning")
def test_an_input_follows_its_aliased_output_within_a_visit():
    with plsim.simulate("tpu-v6e"):
        assert np.all(accumulating_through_an_alias(True)() == 4)


@twins("tpu-v6e", "memory-limit", "in 2 buffers")
def test_an_array_of_one_block_takes_one_buffer(bug):
    def kernel(out):  # here
        out[...] = jnp.ones_like(out)

    blocks = 2 if bug else 1
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((blocks * 256, 128), np.float32),
        grid=(blocks,),
        out_specs=pl.BlockSpec((256, 128), lambda i: (i, 0)),
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=200_000),
    )
    return program(call)


def test_a_leak_in_a_scope_is_counted_once():
    def leak(out):
        pl.run_scoped(pl.semaphore_signal, pltpu.SemaphoreType.REGULAR)
        out[...] = jnp.zeros_like(out)

    with pytest.raises(plsim.KernelError) as caught, plsim.simulate("v5e"):
        pl.pallas_call(leak, jax.ShapeDtypeStruct((8, 128), jnp.float32))()
    assert [(each.kind, each.count) for each in caught.value.findings] == [("semaphore-leak", 1)]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.reshape(2, 8, 255).at[1],
        lambda x: x.at[pl.ds(8, 8)].reshape(1, 8, 255).at[0],
        lambda x: x.bitcast(jnp.bfloat16).bitcast(jnp.float32).at[pl.ds(8, 8)],
    ],
)
def test_a_dma_may_reach_into_the_padding_of_a_reshaped_ref_and_no_further(view):
    def copy(start, x, out, buffer):
        pltpu.sync_copy(view(x).at[:, pl.ds(pl.multiple_of(start[0], 128), 128)], buffer)
        out[...] = buffer[:, :127]

    x = np.arange(16 * 255, dtype=np.float32).reshape(16, 255)
    scratch = [pltpu.VMEM((8, 128), jnp.float32)]
    call = pl.pallas_call(copy, x[:8, :127], in_specs=[SCALARS, HBM], scratch_shapes=scratch)
    with plsim.simulate("v6e") as sim:
        np.testing.assert_array_equal(call(np.int32([128]), x), x[8:, 128:])
    assert not sim.findings
    with pytest.raises(plsim.KernelError, match="out-of-bounds"), plsim.simulate("v6e"):
        call(np.int32([256]), x)


@pytest.mark.parametrize(("stride", "kinds"), [(0, []), (2, ["misaligned"])])
@pytest.mark.filterwarnings("ignore::plsim.KernelWarning")
def test_a_stride_of_zero_broadcasts_a_wide_row(stride, kinds):
    def load(x, out):
        out[...] = x[pl.ds(0, 8, stride), :]

    x = np.arange(16 * 256, dtype=np.float32).reshape(16, 256)
    with plsim.simulate("v6e") as sim:
        np.testing.assert_array_equal(pl.pallas_call(load, x[:8])(x), x[stride * np.arange(8)])
    assert [finding.kind for finding in sim.findings] == kinds


def test_a_finding_in_a_platforms_branch_has_only_the_kernels_lines():
    def kernel(out, scratch):
        out[...] = jax.lax.platform_dependent(tpu=lambda: scratch[...], default=lambda: out[...])

    call = pl.pallas_call(kernel, ONES, scratch_shapes=[pltpu.VMEM(ONES.shape, ONES.dtype)])
    with pytest.raises(plsim.KernelError) as caught, plsim.simulate("v6e"):
        call()
    assert "platforms.py" not in str(caught.value)
