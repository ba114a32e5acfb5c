"""Host threads and processes inside one block. These also run under the sanitizers."""

import concurrent.futures
import os
import sys
import threading

import jax
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental import serialize_executable
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, ramp, sharded

import plsim
from plsim.files import write_file

X = ramp(8, 128)
TILES = np.tile(X, (4, 1))


def in_threads(function, items):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


def add_one(x, out):
    out[...] = x[...] + 1


def late_bug(steps):
    def kernel(x, out, scratch):
        out[...] = lax.fori_loop(0, steps, lambda _, y: y + 1, x[...]) + scratch[...]

    return pl.pallas_call(kernel, like(X), scratch_shapes=[pltpu.VMEM(X.shape, X.dtype)])


@pytest.mark.parametrize("chip", ["tpu-v5e", "h100"])
def test_threads_that_lower_at_once_get_their_own_kernels(chip, request):
    def add(amount):
        def kernel(x, out):
            out[...] = jax.numpy.where(x[...] > 0, x[...] + amount, 0)

        if chip == "h100":
            return jax.jit(plgpu.kernel(kernel, out_type=like(X)))(X)
        return jax.jit(pl.pallas_call(kernel, like(X)))(X)

    interval = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1e-4)
    with plsim.simulate(chip):
        for amount, result in enumerate(in_threads(add, range(12))):
            assert_same_bits(result, np.where(X > 0, X + amount, 0))


def test_no_thread_loses_the_signals_of_another():
    def signal(x, out):
        pl.semaphore_signal(pltpu.get_barrier_semaphore())
        out[...] = lax.fori_loop(0, 2000, lambda _, y: y + 0, x[...])

    def count(out):
        out[0] = pl.semaphore_read(pltpu.get_barrier_semaphore())

    shared = {"compiler_params": pltpu.CompilerParams(collective_id=0)}
    with plsim.simulate("v5e"):
        launches = [pl.pallas_call(signal, like(X), **shared), pl.pallas_call(add_one, like(X))]
        in_threads(lambda launch: launch(X), [jax.jit(launch) for launch in launches] * 20)
        scalars = pl.BlockSpec(memory_space=pltpu.SMEM)
        assert pl.pallas_call(count, like(np.int32([0])), out_specs=scalars, **shared)() == 20


def test_a_bug_counts_although_its_thread_drops_the_result():
    with pytest.raises(plsim.KernelError), plsim.simulate("v5e"):
        worker = threading.Thread(target=jax.jit(sharded(4, late_bug(20_000))), args=[TILES])
        worker.start()
        worker.join()


def test_a_failed_launch_does_not_fail_the_next_one_of_its_thread():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with pytest.raises(plsim.KernelError), plsim.simulate("v5e"):
            pool.submit(late_bug(1), X).exception()
        with plsim.simulate("v5e"):
            assert_same_bits(pool.submit(pl.pallas_call(add_one, like(X)), X).result(), X + 1)


def test_independent_devices_give_their_launches_and_findings_in_one_order():
    twice = jax.jit(sharded(4, lambda x: late_bug(1)(pl.pallas_call(add_one, like(X))(x))))
    seen = set()
    for _ in range(30):
        with pytest.raises(plsim.KernelError) as caught, plsim.simulate("v5e") as sim:
            twice(TILES)
        seen.add((str(caught.value), tuple((each.name, *each.devices) for each in sim.launches)))
    [(text, order)] = seen
    assert order == tuple((name, device) for name in ("add_one", "kernel") for device in range(4))
    assert "device" not in text


def test_cancel_ends_a_launch_from_another_thread_and_the_block_fails():
    with pytest.raises(ValueError, match="interrupted"), plsim.simulate("v5e") as sim:
        endless = jax.jit(late_bug(99_000_000)).lower(X).compile()
        threading.Timer(0.1, sim.cancel).start()
        endless(X)


def test_a_deserialised_executable_runs_and_has_its_ir():
    with plsim.simulate("v5e") as sim:
        compiled = jax.jit(pl.pallas_call(add_one, like(X))).lower(X).compile()
        stored = serialize_executable.serialize(compiled)
        again = serialize_executable.deserialize_and_load(
            *stored, execution_devices=jax.devices()[:1]
        )
        assert_same_bits(again(again(X)), X + 2)
    assert "arith.addf" in sim.launches[1].ir


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("is_compiled", "has_block"), [(False, False), (True, False), (True, True)]
)
def test_a_launch_in_a_forked_process_fails_both_processes(is_compiled, has_block):
    launch = jax.jit(pl.pallas_call(add_one, like(X)))
    with pytest.raises(plsim.Unsupported, match="forked"), plsim.simulate("v5e"):
        if is_compiled:
            launch(X)
        if (child := os.fork()) == 0:
            try:
                (plsim.simulate("v5e")(launch) if has_block else launch)(X)
            finally:
                os._exit(3 if isinstance(sys.exception(), plsim.Unsupported) else 0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code == 3


def test_threads_that_save_one_file_leave_one_whole_version(tmp_path):
    versions = [bytes([number]) * (100_000 + number) for number in range(24)]
    in_threads(lambda content: write_file(tmp_path / "file", content), versions)
    [path] = tmp_path.iterdir()
    assert path.read_bytes() in versions
