"""How findings name refs and lines in code that has wrappers, pipelines and shared functions."""

import contextlib

import jax
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from verdicts import (
    DMA,
    HBM,
    ONES,
    SMEM,
    TILE,
    VMEM,
    marked_lines,
    on_threads,
    only,
    program,
    simulation_of,
)


def start(source, target, semaphore):
    return pltpu.async_copy(source, target, semaphore)


def two_copies(x_ref, out_ref, staging, semaphore):
    first = start(x_ref, staging, semaphore)  # here
    second = start(staging, out_ref, semaphore)  # here
    first.wait()
    second.wait()


def first_finding(kernel, *scratch):
    call = pl.pallas_call(kernel, TILE, in_specs=[HBM], out_specs=HBM, scratch_shapes=scratch)
    return simulation_of("v5e", program(call, ONES)).findings[0]


def unpacking(*refs):
    x_ref, out_ref, staging, semaphore = refs
    two_copies(x_ref, out_ref, staging, semaphore)


def with_helpers_first(*refs):
    for each in refs[2:3]:
        each[...] = ONES[0, 0] * jax.numpy.ones_like(each)
    start(refs[0], refs[2], refs[3]).wait()
    two_copies(*refs)


@pytest.mark.parametrize("kernel", [lambda *args: two_copies(*args), unpacking, with_helpers_first])
def test_a_ref_has_its_name_in_the_function_that_has_the_most(kernel):
    assert first_finding(kernel, VMEM, DMA).buffer == "staging"


def test_the_callers_of_a_shared_function_are_quoted():
    text = first_finding(two_copies, VMEM, DMA).text
    first, second = sorted(marked_lines(two_copies))
    assert f":{first}  first = start(" in text
    assert f":{second}  second = start(" in text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("as_primitive", [False, True])
def test_a_pipelines_blocks_have_the_names_of_its_body(as_primitive):
    def step(part_ref, total_ref):
        total_ref[...] += part_ref[...]

    def kernel(x_ref, out_ref):
        spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
        pltpu.emit_pipeline(step, grid=(1,), in_specs=[spec], out_specs=spec)(x_ref, out_ref)

    setting = getattr(jax._src.config, "use_emit_pipeline_primitive", None)
    with setting(as_primitive) if setting is not None else contextlib.nullcontext():
        assert "`total_ref" in first_finding(kernel).locations[0].what


def test_the_help_for_two_threads_asks_for_more_than_the_wait_that_is_there():
    def kernel(x_ref, out_ref, staged):
        only("thread", 1)(lambda: staged.__setitem__(..., x_ref[...]))

        @only("thread", 0)
        def _():
            plgpu.copy_smem_to_gmem(staged, out_ref)
            plgpu.wait_smem_to_gmem(0)

    launch = program(on_threads(2, kernel, TILE, scratch_types=[SMEM]), ONES)
    helps = {simulation_of("h100", launch, seed=seed).findings[0].help for seed in range(16)}
    assert any("with a barrier" in text for text in helps)
    assert not any(text.startswith("commit the copy") for text in helps)
