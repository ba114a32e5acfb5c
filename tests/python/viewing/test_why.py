"""Where a value is from: the search for NaNs and infinities, and `why`."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import like, ramp, sharded, simulated
from subjects import debugger, line_of, traced

import plsim
from tools import workloads

X = ramp(8, 128)
ROWS = pl.BlockSpec((8, 128), lambda i: (i, 0))


def finding_of(chip, function, *args, **settings):
    with pytest.raises(plsim.KernelError) as caught, plsim.simulate(chip, **settings):
        jax.block_until_ready(jax.jit(function)(*args))
    [finding] = caught.value.findings
    assert finding.kind == "non-finite"
    return finding


def softmax_without_shift(x_ref, out_ref):
    weights = jnp.exp(x_ref[...])
    out_ref[...] = weights / (weights + 1)


@pytest.mark.parametrize("chip", ["tpu-v5e", "h100"])
def test_a_nan_is_followed_to_its_op_and_to_the_infinity_before_it(chip):
    x = np.zeros((8, 128), np.float32)
    x[3, 5] = 100
    call = plgpu.kernel if chip == "h100" else pl.pallas_call
    call = call(softmax_without_shift, **{"out_type" if chip == "h100" else "out_shape": like(x)})
    finding = finding_of(chip, call, x, debug_nans=True)
    assert finding.message == "`out_ref[3, 5]` is nan"
    assert [(place.line, place.what) for place in finding.locations] == [
        (line_of(softmax_without_shift, "weights /"), "arith.divf(inf, inf) gives nan"),
        (line_of(softmax_without_shift, "jnp.exp"), "math.exp(100) gives inf"),
    ]
    assert np.isnan(simulated(chip, call, x)[3, 5])
    simulated(chip, call, x / 2, debug_nans=True)


def test_a_nan_that_is_masked_away_is_no_finding():
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.where(x_ref[...] > 0, jnp.log(x_ref[...]), 0)

    simulated("v5e", pl.pallas_call(kernel, like(X)), X - 500, debug_nans=True, debug_infs=True)


def test_an_infinity_is_a_finding_only_if_that_is_asked_for():
    def kernel(x_ref, out_ref):
        out_ref[...] = (1 / (x_ref[...] - 1030)).astype(jnp.bfloat16)

    x = ramp(32, 128)
    blocks = pl.BlockSpec((16, 128), lambda i: (i, 0))
    out = jax.ShapeDtypeStruct(x.shape, jnp.bfloat16)
    call = pl.pallas_call(kernel, out, grid=(2,), in_specs=[blocks], out_specs=blocks)
    simulated("v5e", call, x, debug_nans=True)
    assert finding_of("v5e", call, x, debug_infs=True).message == "`out_ref[8, 5]` is inf"
    with jax.debug_infs(True):
        [place] = finding_of("v5e", call, x[::-1]).locations
    assert (place.who, place.what) == ("grid step (1)", "arith.divf(1, 0) gives inf")


def test_the_maker_is_found_many_grid_steps_back():
    def kernel(x_ref, out_ref):
        pl.when(pl.program_id(0) == 0)(lambda: out_ref.__setitem__(..., jnp.zeros_like(out_ref)))
        out_ref[...] += jnp.sqrt(x_ref[...])

    x = ramp(80, 128)
    x[19, 7] = -1
    same = pl.BlockSpec((8, 128), lambda i: (0, 0))
    call = pl.pallas_call(kernel, like(X), grid=(10,), in_specs=[ROWS], out_specs=same)
    [place] = finding_of("v5e", call, x, debug_nans=True).locations
    assert (place.who, place.what) == ("grid step (2)", "math.sqrt(-1) gives nan")


def test_a_nan_of_the_input_is_named_unless_the_launch_leaves_it_alone():
    def kernel(x_ref, out_ref):
        out_ref[:4] = x_ref[:4] * 0

    x, hbm = X.copy(), pl.BlockSpec(memory_space=pltpu.VMEM)
    x[6, 1] = np.nan
    call = pl.pallas_call(
        kernel, like(X), input_output_aliases={0: 0}, in_specs=[hbm], out_specs=hbm
    )
    with plsim.simulate("v5e", debug_nans=True, check=False):
        call(x)
    x[2, 1] = np.nan
    assert (
        "[2, 1]` was nan when the launch began" in finding_of("v5e", call, x, debug_nans=True).text
    )


def test_jax_raises_its_own_error_for_a_nan_that_is_only_a_warning(capsys):
    call = pl.pallas_call(softmax_without_shift, like(X))
    with (
        pytest.warns(plsim.KernelWarning),
        pytest.raises(FloatingPointError, match="output of a kernel"),
        jax.debug_nans(True),
        plsim.simulate("v5e", warn="non-finite"),
    ):
        call(X)


def sources_of(text):
    return re.findall(r"`(\w+)\[([\d, ]+)]`( on device \d)? was", text)


REARRANGEMENTS = {
    "transpose": lambda x: x.T,
    "roll": lambda x: pltpu.roll(x, 3, 1),
    "slices": lambda x: jnp.concatenate([x[64:], x[:64]]),
    "broadcast": lambda x: jnp.broadcast_to(x[7:8], x.shape),
    "reshape": lambda x: x.reshape(16, 8, 128).max(1, keepdims=True).repeat(8, 1).reshape(x.shape),
    "gather": lambda x: jnp.take_along_axis(
        x, 127 - lax.broadcasted_iota(jnp.int32, x.shape, 1), 1
    ),
    "select": lambda x: jnp.where(x > 8000, x, x.T),
    "loop": lambda x: lax.fori_loop(0, 3, lambda _, ab: (ab[1], ab[0].T), (x, x))[0],
}


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_why_ends_at_the_very_element_that_was_moved(name):
    def kernel(x_ref, out_ref):
        out_ref[...] = REARRANGEMENTS[name](x_ref[...])

    x, results = ramp(128, 128), []
    do = debugger(traced("v6e", lambda: results.append(pl.pallas_call(kernel, like(x))(x))))
    for row, column in np.random.default_rng(0).integers(0, 128, (4, 2)):
        [(_, index, _)] = sources_of(do("goto end", f"why out_ref[{row}, {column}]"))
        assert x[tuple(map(int, index.split(",")))] == results[0][row, column]


def test_why_crosses_a_dma_to_another_device():
    def kernel(x_ref, out_ref, doubled, sent, received):
        doubled[...] = x_ref[...] * 2
        peer = (lax.axis_index("x") + 1) % 2
        pltpu.async_remote_copy(doubled, out_ref, sent, received, (peer,)).wait()

    scratch = [pltpu.VMEM(X.shape, X.dtype), *[pltpu.SemaphoreType.DMA] * 2]
    call = sharded(2, pl.pallas_call(kernel, like(X), scratch_shapes=scratch))
    do = debugger(traced("v5e", lambda: jax.jit(call)(ramp(16, 128))))
    told = do("goto end", "thread 0", "why out_ref[1, 2]")
    assert (
        "the DMA brings 2310 from `doubled[1, 2]` on device 1 to `out_ref[1, 2]` on device 0"
        in told
    )
    assert sources_of(told) == [("x_ref", "1, 2", " on device 1")]


def test_why_says_what_is_undefined_or_constant():
    def kernel(out_ref, spare):
        out_ref[:4] = spare[:4] + 1
        out_ref[4:] = jnp.full((4, 128), 7.0)

    call = pl.pallas_call(kernel, like(X), scratch_shapes=[pltpu.VMEM(X.shape, X.dtype)])
    do = debugger(traced("v5e", call))
    assert do("goto end", "why out_ref[0, 0]").endswith("`out_ref[0, 0]` is undefined")
    assert "constant" in do("why out_ref[5, 0]")


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_why_comes_to_an_end_in_each_kernel_of_the_library(name):
    def run():
        call = workloads.WORKLOADS[name](False)
        jax.block_until_ready(jax.jit(call.function)(*call.args))

    launch = traced(workloads.chip_of(name), run).tracing().launches[-1]
    end = launch.outline.step_count
    cursor = plsim._core.Cursor(launch.outline, [])
    cursor.seek(end)
    arrays = [x for x in cursor.refs(0) if x[3] in ("hbm", "gmem", "vmem") and x[5] and x[6]]
    lineages = [launch.why(x[0], int(np.prod(x[4])) // 3, end) for x in arrays]
    assert [x.source for x in lineages if "cannot" in x.source] == []
    assert any(len(lineage.way) > 1 for lineage in lineages)


def test_a_nan_in_an_accumulator_outranks_one_that_is_made_again():
    def kernel(a_ref, b_ref, out_ref, scratch):
        *smem, acc, barrier = scratch
        for staged, ref in zip(smem, (a_ref, b_ref), strict=True):
            plgpu.copy_gmem_to_smem(ref, staged, barrier)
            plgpu.barrier_wait(barrier)
        plgpu.wgmma(acc, *smem)  # first
        plgpu.wgmma(acc, *smem)
        out_ref[...] = acc[...]

    a, b = np.ones((2, 64, 64), np.float16)
    a[5, 7], b[7, 9] = np.inf, 0
    tiles = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
    kinds = [*[plgpu.SMEM(a.shape, a.dtype, transforms=tiles)] * 2, plgpu.ACC(a.shape, jnp.float32)]
    kinds.append(plgpu.Barrier())
    call = plgpu.kernel(kernel, out_type=like(a.astype(np.float32)), scratch_types=[kinds])
    place = finding_of("h100", call, a, b, debug_nans=True).locations[0]
    assert place.line == line_of(kernel, "# first")
    assert "such as inf * 0" in place.what


def test_the_ops_of_softmax_have_the_line_that_calls_it():
    def kernel(x_ref, out_ref):
        out_ref[...] = jax.nn.softmax(x_ref[...])

    finding = finding_of("v5e", pl.pallas_call(kernel, like(X)), X * -np.inf, debug_nans=True)
    assert finding.locations[0].line == line_of(kernel, "softmax")
