"""Bugs that no single launch shows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import sharded
from verdicts import (
    DMA,
    HBM,
    ONES,
    SCALARS,
    TILE,
    VMEM,
    assert_found,
    assert_silent,
    integers,
    other_device,
    program,
    simulation_of,
    twins,
)

SEMAPHORE = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)


def start_copy(x):
    def start(x, kept, target, semaphore):
        pltpu.async_copy(x, target, semaphore)

    return pl.pallas_call(
        start,
        (TILE, TILE, DMA(())),
        in_specs=[HBM],
        out_specs=(HBM, HBM, SEMAPHORE),
        input_output_aliases={0: 0},
    )(x)


def end_copy(source, target, semaphore):
    def end(source, target, semaphore, out):
        pltpu.make_async_copy(source, target, semaphore).wait()

    specs = {"in_specs": [HBM, HBM, SEMAPHORE], "out_specs": HBM}
    return pl.pallas_call(end, TILE, **specs, input_output_aliases={1: 0})(
        source, target, semaphore
    )


def doubled(x):
    def double(x, out):
        out[...] = 2 * x[...]

    return pl.pallas_call(double, TILE)(x)


@twins("tpu-v5e", "race")
def test_a_launch_between_start_and_wait_reads_the_target(bug):
    def both(x):
        source, target, semaphore = start_copy(x)
        early = doubled(target if bug else source)
        return early + end_copy(source, target, semaphore)

    return program(both, ONES)


@twins("tpu-v5e", "race")
def test_xla_reads_the_target_before_the_wait(bug):
    def both(x):
        source, target, semaphore = start_copy(x)
        early = jnp.sort(target if bug else source)  # here
        return early + end_copy(source, target, semaphore)

    return program(both, ONES)


@twins("tpu-v5e", "race")
def test_xla_must_copy_a_target_whose_old_value_is_used_after_the_wait(bug):
    def both(x):
        source, target, semaphore = start_copy(x)
        return end_copy(source, target, semaphore) + (target if bug else source)

    return program(both, ONES)


def test_a_launch_that_overwrites_a_source_which_is_still_needed_gets_a_copy():
    def clear(x, out):
        out[...] = jnp.zeros_like(out)

    def both(x):
        source, *rest = start_copy(x)
        zeros = pl.pallas_call(clear, TILE, input_output_aliases={0: 0})(source)
        return zeros + end_copy(source, *rest)

    assert_silent(simulation_of("tpu-v5e", program(both, ONES)))


def test_two_refs_that_start_as_one_array_are_two_targets():
    def body(refs):
        def copy(target, semaphore):
            return pltpu.make_async_copy(refs[0], target, semaphore)

        starts = (lambda sem, ref=ref: copy(ref, sem).start() for ref in refs[1:])
        begun = [pl.pallas_call(each, DMA(()), out_specs=SEMAPHORE)() for each in starts]
        for ref, semaphore in zip(refs[1:], begun, strict=True):
            wait = pl.pallas_call(
                lambda sem, ref=ref: copy(ref, sem).wait(), (), in_specs=[SEMAPHORE]
            )
            wait(semaphore)

    def both(x):
        zeros = jnp.zeros_like(x)
        return pl.run_state(body)((x, zeros, zeros))

    assert_silent(simulation_of("tpu-v5e", program(both, ONES)))


@twins("tpu-v5e", "semaphore-leak")
def test_the_last_copy_of_a_loop_is_not_awaited(bug):
    def pipelined(x):
        last = lax.fori_loop(0, 3, lambda _, open: start_copy(end_copy(*open)), start_copy(x))
        return last[0] if bug else end_copy(*last)

    return program(pipelined, ONES)


def meet_peer():
    pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=(other_device(),))
    pl.semaphore_wait(pltpu.get_barrier_semaphore())


@twins("tpu-v5e", "race", "enters the kernel")
def test_an_earlier_barrier_covers_only_arrays_that_existed_then(bug):
    def meet(x, inbox):
        pltpu.sync_copy(x, inbox)
        meet_peer()

    def send(x, _, inbox, sent, received):
        pltpu.async_remote_copy(x, inbox, sent, received, (other_device(),)).wait()  # here

    params = pltpu.CompilerParams
    first = pl.pallas_call(
        meet, TILE, in_specs=[HBM], out_specs=HBM, compiler_params=params(collective_id=0)
    )
    second = pl.pallas_call(
        send,
        TILE,
        in_specs=[HBM, HBM],
        out_specs=HBM,
        scratch_shapes=[DMA, DMA],
        input_output_aliases={} if bug else {1: 0},
        compiler_params=params(skip_device_barrier=True),
    )
    return program(lambda x: second(x, first(x)), ONES, devices=2)


def ring_shift(collective_id, devices):
    def shift(x, out, inbox, sent, received):
        left, right = (((lax.axis_index("x") + step) % devices,) for step in (devices - 1, 1))
        for neighbour in (left, right):
            pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=neighbour)
        pl.semaphore_wait(pltpu.get_barrier_semaphore(), 2)
        pltpu.async_remote_copy(x, inbox, sent, received, right).wait()
        out[...] = inbox[...]

    params = pltpu.CompilerParams(collective_id=collective_id)
    return pl.pallas_call(shift, TILE, scratch_shapes=[VMEM, DMA, DMA], compiler_params=params)


@twins("tpu-v5e", "race", "collective_id")
def test_a_fast_neighbours_next_launch_opens_the_barrier(bug):
    first, second = ring_shift(0, 8), ring_shift(0 if bug else 1, 8)
    return program(lambda x: second(first(x)), ONES, devices=8)


@pytest.mark.filterwarnings("ignore::plsim.KernelWarning")
def test_a_sum_over_all_devices_may_order_two_launches():
    shift = sharded(8, ring_shift(0, 8))
    launch = program(lambda x: shift((y := shift(x)) / y.sum()), np.tile(ONES, (8, 1)))
    assert {each.severity for each in simulation_of("tpu-v5e", launch).findings} == {"warning"}


def test_two_devices_may_share_a_barrier_between_launches():
    """Neither can get a launch ahead of the only other."""
    shift = ring_shift(0, 2)
    launch = program(lambda x: shift(shift(shift(x))), ONES, devices=2)
    assert_silent(simulation_of("tpu-v5e", launch, schedules=8))


@twins("tpu-v5e", "deadlock", "has_side_effects")
def test_a_launch_with_no_result_and_no_side_effect_is_dropped(bug):
    def signal():
        pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=(other_device(),))

    def wait(x, out):
        pl.semaphore_wait(pltpu.get_barrier_semaphore())  # here
        out[...] = x[...]

    def both(x):
        params = functools.partial(pltpu.CompilerParams, collective_id=0)
        pl.pallas_call(signal, (), compiler_params=params(has_side_effects=not bug))()
        return pl.pallas_call(wait, TILE, compiler_params=params())(x)

    return program(both, ONES, devices=2)


if hasattr(plgpu, "griddepcontrol_wait"):

    @twins("h100", "race", "griddepcontrol")
    def test_a_dependent_launch_reads_before_its_wait(bug):
        def first(x, out):
            plgpu.griddepcontrol_launch_dependents()
            out[...] = x[...] + 1

        def second(x, out):
            early = x[...] if bug else 0  # here
            plgpu.griddepcontrol_wait()
            out[...] = x[...] + early

        calls = [plgpu.kernel(body, out_type=TILE) for body in (first, second)]
        return program(lambda x: calls[1](calls[0](x)), ONES)

    @pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="kernels cannot capture a ref")
    @twins("h100", "race", "griddepcontrol")
    def test_a_dependent_launch_overwrites_what_the_first_reads(bug):
        def both(x):
            shared = jax.new_ref(x + 1)

            def first(out):
                plgpu.griddepcontrol_launch_dependents()
                out[...] = shared[...]

            def second(y, out):
                if not bug:
                    plgpu.griddepcontrol_wait()
                shared[...] = jnp.zeros_like(shared)  # here
                plgpu.griddepcontrol_wait()
                out[...] = y[...]

            calls = [plgpu.kernel(body, out_type=TILE) for body in (first, second)]
            return calls[1](calls[0]()), shared[...]

        return program(both, ONES)


@twins("tpu-v5e", "uninitialized", "empty array", severity="warning")
def test_a_loop_fills_only_a_part_of_an_empty_array(bug):
    def stacked(x):
        empty = lax.empty((3, *x.shape), x.dtype)  # here
        return lax.fori_loop(0, 2 if bug else 3, lambda i, all: all.at[i].set(doubled(x)), empty)

    return program(stacked, ONES)


@pytest.mark.parametrize(
    "empty",
    [lax.empty, pl.empty, jnp.empty, lambda *type: jax.empty_ref(jax.ShapeDtypeStruct(*type))[...]],
    ids=["lax", "pl", "jnp", "ref"],
)
def test_an_empty_array_is_undefined(empty):
    if empty is jnp.empty and "empty" not in str(jax.make_jaxpr(lambda: jnp.empty(1))()):
        pytest.skip("in this JAX, jnp.empty is jnp.zeros")
    sim = simulation_of("tpu-v5e", program(lambda: doubled(empty(TILE.shape, TILE.dtype))))
    assert_found(sim, "uninitialized")


def counted_up_to(count):
    """Four integers, of which only the first few are written."""

    def count_up(count, out):
        @pl.loop(0, count[0])
        def _(i):
            out[i] = i

    return pl.pallas_call(count_up, integers(4), in_specs=[SCALARS], out_specs=SCALARS)(count)


@twins("tpu-v5e", "uninitialized")
def test_the_caller_cuts_off_an_unwritten_tail(bug):
    return program(lambda count: counted_up_to(count)[: 4 if bug else 3] + 1, np.int32([3]))


@twins("tpu-v5e", "uninitialized")
def test_the_caller_masks_an_unwritten_tail(bug):
    def masked(count):
        return jnp.where(jnp.arange(4) < count + int(bug), counted_up_to(count), 0).sum()

    return program(masked, np.int32([3]))


@twins("tpu-v5e", "uninitialized")
def test_an_op_that_is_not_followed_is_a_use(bug):
    return program(lambda count: jnp.sort(counted_up_to(count))[:1], np.int32([3 if bug else 4]))


@twins("tpu-v5e", "uninitialized")
def test_the_next_launch_takes_an_address_from_the_tail(bug):
    def pick(table, x, out):
        out[...] = x[pl.ds(table[3 if bug else 2], 1), :]  # here

    call = pl.pallas_call(pick, ONES[:1], in_specs=[SCALARS, pl.BlockSpec()])
    return program(lambda count, x: call(counted_up_to(count), x), np.int32([3]), ONES)
