"""Which launches become which files, on each backend that a CPU has."""

import contextlib
import re
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from golden_helpers import elementwise, recorded, recording_of
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, normal, ramp, sharded

import plsim
from plsim import _core
from plsim._jax import capture, devices, native
from plsim._jax.private import mlir
from plsim.golden import Mismatch, check, compare

X = ramp(8, 128)
HBM = pl.BlockSpec(memory_space=pl.ANY)
DMA = pltpu.SemaphoreType.DMA

on_both_backends = pytest.mark.parametrize("backend", ["plsim", "interpreter"])


def shift(x):
    def kernel(x, out, send, receive):
        right = {"x": (lax.axis_index("x") + 1) % 4}
        pltpu.async_remote_copy(x, out, send, receive, right).wait()

    options = {"in_specs": [HBM], "out_specs": HBM, "scratch_shapes": [DMA, DMA]}
    return pl.pallas_call(kernel, like(x), **options)(x)


@on_both_backends
def test_each_turn_of_a_loop_is_a_file(backend):
    def program(x):
        x = lax.fori_loop(0, 3, lambda _, x: elementwise(lambda x: x + 1, "Add_one")(x), x)
        return elementwise(lambda x: -x, "negate")(x)

    goldens = recording_of(program, X, backend=backend).goldens
    stems = ["add_one-0", "add_one-1", "add_one-2", "negate-0"]
    assert list(goldens) == [f"{stem}.safetensors" for stem in stems]
    assert [golden.outputs[0][0, 0, 0] for golden in goldens.values()] == [2, 3, 4, -4]
    chosen = recording_of(program, X, backend=backend, options={"kernel": "A*", "limit": 2})
    assert list(chosen.goldens) == list(goldens)[:2]


@on_both_backends
@pytest.mark.parametrize("communicates", [False, True])
def test_a_file_holds_every_device(backend, communicates):
    x = ramp(4, 8, 128)
    program = sharded(4, shift if communicates else elementwise(lambda x: x))
    golden = recorded(program, x.reshape(-1, 128), backend=backend)
    assert golden.devices == [0, 1, 2, 3]
    assert_same_bits(golden.inputs[0], x)
    assert_same_bits(golden.outputs[0], np.roll(x, int(communicates), 0))
    assert check(golden).outcome == "same"


def test_a_launch_on_some_devices_lists_them():
    def on_odd_devices(x):
        return lax.cond(lax.axis_index("x") % 2, elementwise(lambda x: -x), lambda x: x, x)

    golden = recorded(sharded(4, on_odd_devices), ramp(32, 128))
    assert (golden.devices, check(golden).outcome) == ([1, 3], "same")


def test_an_aliased_input_is_recorded_as_it_was_before():
    def kernel(x, out):
        out[...] = x[...] + 1

    golden = recorded(lambda x: pl.pallas_call(kernel, like(x), input_output_aliases={0: 0})(-x), X)
    assert_same_bits(golden.inputs[0][0], -X)


def test_the_backward_pass_is_recorded_under_remat():
    @jax.custom_vjp
    def double(x):
        return elementwise(lambda x: 2 * x, "forward")(x)

    backward = elementwise(lambda g: 2 * g, "backward")
    double.defvjp(lambda x: (double(x), None), lambda _, g: (backward(g),))
    goldens = recording_of(jax.grad(lambda x: jax.checkpoint(double)(x).sum()), X).goldens
    assert_same_bits(goldens["backward-0.safetensors"].outputs[0][0], np.full_like(X, 2))


def test_recording_and_plain_simulation_share_no_compiled_function():
    function = jax.jit(elementwise(lambda x: x + 3))
    with plsim.simulate("tpu-v5e"):
        function(X)
    assert len(recording_of(function, X).goldens) == 1


def test_launches_that_are_not_self_contained_are_left_out():
    def starts(x, out, semaphore):
        pltpu.async_copy(x, out, semaphore)

    def ends(x, target, semaphore, out):
        pltpu.make_async_copy(x, target, semaphore).wait()

    def signals(out):
        pl.semaphore_signal(pltpu.get_barrier_semaphore())
        out[...] = jnp.zeros_like(out)

    def waits(out):
        pl.semaphore_wait(pltpu.get_barrier_semaphore())
        out[...] = jnp.zeros_like(out)

    def program(x):
        specs = HBM, pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
        begun = pl.pallas_call(starts, (like(x), DMA(())), in_specs=[HBM], out_specs=specs)(x)
        copied = pl.pallas_call(
            ends, like(x), in_specs=[HBM, *specs], out_specs=HBM, input_output_aliases={1: 0}
        )(x, *begun)
        params = pltpu.CompilerParams(collective_id=0)
        return copied, [
            pl.pallas_call(k, like(x), compiler_params=params)() for k in (signals, waits)
        ]

    recording = recording_of(program, X)
    assert list(recording.goldens) == ["signals-0.safetensors"]
    assert [reason.split()[:2] for reason in recording.left_out] == [
        ["`starts`", "shares"],
        ["`ends`", "shares"],
        ["`waits`", "depends"],
    ]


def test_the_interpreters_file_has_plsims_kernel_and_no_fidelity():
    function = elementwise(jnp.exp)
    ours, theirs = (recorded(function, X / 512, backend=name) for name in ("plsim", "interpreter"))
    assert (theirs.ir, theirs.fidelity) == (ours.ir, None)
    assert check(theirs).details["fidelity"] == ours.fidelity["label"] == "bounded"
    assert compare(theirs, ours).passed


@pytest.mark.parametrize(
    ("chip", "platform", "calls"),
    [
        ("tpu-v5e", "tpu", ["tpu_custom_call", "stablehlo.send"]),
        ("h100", "cuda", ["mosaic_gpu", "python_gpu_callback"]),
    ],
)
def test_for_hardware_the_real_kernel_is_lowered_and_then_its_tap(chip, platform, calls):
    def copy(x, out):
        out[...] = x[...]

    facts = _core.chip_named(chip)
    accelerator = native.Accelerator(chip, facts.is_tpu, facts.smem_bytes, "")
    with contextlib.ExitStack() as stack:
        devices.pretend(stack, facts)
        backend = mock.Mock(platform=platform, platform_version="")
        stack.enter_context(
            mock.patch.object(mlir.ModuleContext, "get_backend", return_value=backend)
        )
        stack.enter_context(capture.listening(print))
        stack.enter_context(native.on_accelerator(accelerator))
        launch = pl.pallas_call if facts.is_tpu else plgpu.kernel
        shape = {"out_shape" if facts.is_tpu else "out_type": like(X)}
        traced = jax.jit(sharded(2, launch(copy, **shape, interpret=True))).trace(ramp(16, 128))
        text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert re.search(".*".join(calls), text, re.DOTALL)
    assert text.count(calls[0] + ("(" if facts.is_tpu else "_v2(")) == 1


def test_differential_allows_for_the_interpreters_unrounded_matmul():
    square = elementwise(lambda x: x @ x)
    x = normal(0, 128, 128)
    [verdict] = plsim.differential(square, x, chip="v5e", against="interpreter")
    assert verdict.outcome == "close"
    with pytest.raises(Mismatch, match="beyond rtol 1e-05"):
        plsim.differential(square, x, chip="v5e", against="Interpreter", rtol=1e-5)


def test_differential_runs_a_gpu_kernel_on_jaxs_gpu_interpreter():
    def kernel(x, out):
        out[...] = x[...] * 3

    x = ramp(8, 128, dtype=np.int32)
    call = plgpu.kernel(kernel, out_type=like(x))
    [verdict] = plsim.differential(call, x, chip="h100", against="interpreter")
    assert (verdict.outcome, verdict.details["expected_by"]) == ("same", "interpreter")


def test_differential_reports_a_deadlock_before_the_interpreter_meets_it():
    def kernel(out, semaphore):
        pl.semaphore_wait(semaphore)

    call = pl.pallas_call(kernel, like(X), scratch_shapes=[pltpu.SemaphoreType.REGULAR])
    with pytest.raises(plsim.KernelError, match="deadlock"):
        plsim.differential(call, chip="v5e", against="interpreter")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "tpu"}, "no accelerator here"),
        ({"against": "abacus"}, "unknown backend"),
        ({"against": "interpreter"}, "needs a chip"),
        ({"against": "interpreter", "chip": "v5e"}, "launched no Pallas kernel"),
        ({"against": "interpreter", "chip": "v5e", "atol": -1}, "atol must be"),
    ],
)
def test_differential_never_passes_without_comparing(options, message):
    with pytest.raises(ValueError, match=message):
        plsim.differential(lambda: None, **options)
