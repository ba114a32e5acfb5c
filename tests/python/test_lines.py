"""Counters by line, and coverage by what ran."""

import inspect
import json

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import like, ramp
from processes import run_module

import plsim
from tools import workloads


def counted(chip, kernel, call, *args):
    """The counters of the line that holds a text."""
    with plsim.simulate(chip, counters=True) as sim:
        jax.block_until_ready(call(*args))
    lines, first = inspect.getsourcelines(kernel)
    by_text = {
        lines[x.line - first]: x for x in sim.line_counters if x.line - first in range(len(lines))
    }
    return lambda text: next(counters for line, counters in by_text.items() if text in line)


def test_work_and_padding_by_line():
    def kernel(a_ref, b_ref, out_ref):
        product = a_ref[...] @ b_ref[...]
        out_ref[...] = jnp.exp(product)

        @pl.when(pl.program_id(0) > 5)
        def _():
            out_ref[...] = -product

    a, b, whole = ramp(24, 64) * 0, ramp(64, 96), pl.BlockSpec((64, 96), lambda i: (0, 0))
    rows, out_rows = (pl.BlockSpec((8, size), lambda i: (i, 0)) for size in (64, 96))
    call = pl.pallas_call(
        kernel, like(a @ b), grid=(3,), in_specs=[rows, whole], out_specs=out_rows
    )
    at = counted("v5e", kernel, call, a, b)
    assert at("@ b_ref").matmul_flops == 2 * 24 * 64 * 96
    assert at("@ b_ref").matmul_padding == 2 * 24 * (128 * 128 - 64 * 96)
    assert at("@ b_ref").bytes_loaded == a.nbytes + 3 * b.nbytes
    exp = at("jnp.exp")
    assert (exp.vector_elements, exp.vector_padding, exp.bytes_stored) == (
        24 * 96,
        24 * 32,
        4 * 24 * 96,
    )
    assert at("def kernel").bytes_copied == a.nbytes + b.nbytes + exp.bytes_stored
    assert (at("pl.when").branches_taken, at("pl.when").branches_skipped) == (0, 3)
    assert at("-product").runs == 0


def test_only_a_wait_for_what_has_just_started_is_immediate():
    def kernel(x_ref, out_ref, buffers, semaphores):
        def copy(i):
            return pltpu.make_async_copy(x_ref, buffers.at[i], semaphores.at[i])

        copy(0).start()
        copy(0).wait()  # at once
        copy(1).start()
        out_ref[...] = buffers[0] * 2
        copy(0).start()
        copy(1).wait()  # after work
        out_ref[...] += buffers[1]
        copy(0).wait()  # after more

    x = ramp(8, 128)
    scratch = [pltpu.VMEM((2, 8, 128), x.dtype), pltpu.SemaphoreType.DMA((2,))]
    call = pl.pallas_call(
        kernel, like(x), in_specs=[pl.BlockSpec(memory_space=pl.ANY)], scratch_shapes=scratch
    )
    at = counted("v5e", kernel, call, x)
    assert [at(text).immediate_waits for text in ("at once", "after work", "after more")] == [
        1,
        0,
        0,
    ]
    assert at("copy(1).start").bytes_copied == x.nbytes


# A warp reads 8 rows of 4 pairs of floats, half of it at a time. Rows of 32 floats start in one
# bank, so each half takes four turns; with 40, its four rows fill the 32 banks.
@pytest.mark.parametrize(("pitch", "extra_turns"), [(32, 6), (40, 0)])
def test_bank_conflicts(pitch, extra_turns):
    def kernel(x_ref, out_ref, staged):
        staged[...] = x_ref[...]
        index = [()] * ("idx" in inspect.signature(plgpu.load).parameters)
        out_ref[...] = plgpu.load(
            staged.at[:, :32], *index, layout=plgpu.Layout.WGMMA, optimized=False
        )

    x = ramp(64, pitch)
    call = plgpu.kernel(
        kernel, out_type=like(x[:, :32]), scratch_types=[plgpu.SMEM(x.shape, x.dtype)]
    )
    accesses = 64 * 32 // (32 * 2)
    assert counted("h100", kernel, call, x)("plgpu.load(").bank_conflicts == accesses * extra_turns


@pytest.mark.parametrize("name", ["tpu_flash_attention", "tpu_grouped_matmul", "gpu_matmul"])
def test_the_lines_add_up_to_the_launch(name):
    with plsim.simulate(workloads.chip_of(name), counters=True) as sim:
        call = workloads.WORKLOADS[name](True)
        jax.block_until_ready(jax.jit(call.function)(*call.args))
    for count in ("matmul_flops", "bytes_copied"):
        total = sum(getattr(launch.counters, count) for launch in sim.launches)
        assert sum(getattr(line, count) for line in sim.line_counters) == total > 0


MODULE = """\
import jax, numpy as np
from jax.experimental import pallas as pl

def negated(value):
    return -value

def kernel(flag_ref, out_ref):
    out_ref[...] = jax.numpy.ones_like(out_ref)

    @pl.when(flag_ref[0] > 0)
    def _():
        out_ref[...] += 1

    @pl.when(flag_ref[0] > 100)
    def _():
        rows = 4
        out_ref[:rows] = negated(
            out_ref[:rows]
        )

@jax.jit
def run(flag):
    scalars = pl.BlockSpec(memory_space=jax.experimental.pallas.tpu.SMEM)
    return pl.pallas_call(kernel, np.ones((8, 128), np.float32), in_specs=[scalars])(flag)
"""
TESTS = """\
import jax.experimental.pallas.tpu, numpy as np, module
def test_first(): module.run(np.int32([0]))
def test_second(): module.run(np.int32([1]))
"""


@pytest.mark.parametrize(
    ("flags", "missing"),
    [
        ([], [5, 16, 17]),
        (["--cov-branch", "--cov-context=test", "-n2"], [5, 16, 17]),
        (["-k", "first"], [5, 12, 16, 17]),
        (["--plsim-no-coverage"], []),
    ],
    ids=["lines", "branches in workers", "one test", "off"],
)
def test_pytest_cov_misses_what_never_ran(flags, missing, tmp_path):
    (tmp_path / "module.py").write_text(MODULE)
    (tmp_path / "test_module.py").write_text(TESTS)
    reports = "--cov-report=json", "--cov-report=html"
    done = run_module("pytest", "--plsim=v5e", "--cov=module", *reports, *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert (
        json.loads((tmp_path / "coverage.json").read_text())["files"]["module.py"]["missing_lines"]
        == missing
    )


UNLAUNCHED = """\
import jax, numpy as np
from jax.experimental import pallas as pl

def double(x_ref, out_ref):
    out_ref[...] = 2 * x_ref[...]

def halve(x_ref, out_ref):
    out_ref[...] = x_ref[...] / 2

def scaled(x, grows):
    branches = (pl.pallas_call(kernel, x) for kernel in (double, halve))
    return jax.lax.cond(grows, *branches, x)

def test_a_branch():
    jax.jit(scaled)(np.ones((8, 128), np.float32), True)

def test_lowering():
    x = np.ones((8, 128), np.float32)
    jax.jit(scaled).lower(x, True)
"""


@pytest.mark.parametrize(("test", "missing"), [("branch", [8, 18, 19]), ("lowering", [5, 8, 15])])
def test_a_kernel_that_is_never_launched_is_not_covered(test, missing, tmp_path):
    (tmp_path / "test_it.py").write_text(UNLAUNCHED)
    flags = "--cov=test_it", "--cov-report=json", "-k", test
    done = run_module("pytest", "--plsim=v5e", *flags, cwd=tmp_path)
    assert "1 passed" in done.stdout
    files = json.loads((tmp_path / "coverage.json").read_text())["files"]
    assert files["test_it.py"]["missing_lines"] == missing
