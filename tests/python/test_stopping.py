"""Signals stop a simulation, which then shows what it has found. The benchmark says how soon."""

import pytest
from processes import run_module

# A finding comes first. The work after it would take hours.
SCRIPT = """
import asyncio, concurrent.futures, functools, os, signal, threading
import jax, numpy as np, plsim
from jax import lax
from jax.experimental import pallas as pl

jax.config.update("jax_num_cpu_devices", 2)
X = np.zeros((8, 128), np.float32)

def counting(steps):
    def kernel(x, out):
        inner = lambda _, y: lax.fori_loop(0, steps, lambda _, z: z + 1, y)
        out[...] = lax.fori_loop(0, steps, inner, x[...])
    return pl.pallas_call(kernel, jax.typeof(X))

def repeated(step):
    return lambda x: lax.fori_loop(0, 2**31 - 1, lambda _, y: step(y), x)

def on_both(function):
    mesh = jax.sharding.Mesh(jax.devices(), ["x"])
    return jax.shard_map(function, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False)

def simulation(function, number=signal.SIGINT, call=lambda work: work()):
    with plsim.simulate("v5e", warn="uninitialized"):
        pl.pallas_call(lambda forgotten: None, jax.typeof(X))()
        compiled = jax.jit(function).lower(X).compile()
        threading.Timer(0.2, os.kill, [os.getpid(), number]).start()
        call(lambda: np.asarray(compiled(X)))

def time_out(*arguments):
    raise TimeoutError

def in_a_pool(work):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(work).result()

async def in_a_task(work):
    work()

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, time_out)
signal.signal(signal.SIGUSR1, functools.partial(time_out, "with", "more", "arguments"))
slow = counting(10**7)
"""
WAYS = {
    "an alarm": "simulation(slow, signal.SIGALRM)",
    "any handler": "simulation(slow, signal.SIGUSR1)",
    "an alarm on two devices": "simulation(on_both(slow), signal.SIGALRM)",
    "an alarm while XLA is asynchronous": "simulation(lambda x: slow(x) @ x.T, signal.SIGALRM)",
    "a loop of sharded launches": "simulation(on_both(repeated(counting(1))))",
    "asyncio": "asyncio.run(in_a_task(lambda: simulation(slow)))",
    "asyncio's thread": "asyncio.run(asyncio.to_thread(simulation, slow))",
    "a worker": "simulation(slow, call=in_a_pool)",
}


def run_script(folder, source, *command):
    (folder / "script.py").write_text(SCRIPT + source)
    return run_module(*command, *(["script.py"] if command else ["script"]), cwd=folder)


@pytest.mark.parametrize("way", WAYS)
def test_it_stops_and_the_next_block_works(way, tmp_path):
    source = f"""
try:
    {WAYS[way]}
except (KeyboardInterrupt, TimeoutError) as stop:
    print(getattr(stop, "__notes__", "none"))
with plsim.simulate("v5e"):
    assert jax.jit(on_both(counting(2)))(X).min() == 4
"""
    result = run_script(tmp_path, source)
    assert result.returncode == 0, result.stderr
    # asyncio raises an interrupt of its own, and drops that of its thread.
    assert ("none" if "thread" in way else "warning[uninitialized]") in result.stdout


def test_the_command_ends_although_xla_is_still_in_a_loop_of_collectives(tmp_path):
    source = 'simulation(on_both(repeated(lambda x: lax.psum(counting(1)(x), "x"))))'
    result = run_script(tmp_path, source, "plsim", "run", "--chip", "v5e")
    assert result.returncode == 130, result.stderr
    assert "warning[uninitialized]" in result.stderr


def test_a_signal_whose_handler_returns_stops_nothing(tmp_path):
    source = """
ticks = []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
with plsim.simulate("v5e"):
    compiled = jax.jit(counting(1000)).lower(X).compile()
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    assert compiled(X).min() == 10**6 and ticks
    signal.setitimer(signal.ITIMER_REAL, 0)
"""
    result = run_script(tmp_path, source)
    assert result.returncode == 0, result.stderr


def test_an_alarm_stops_the_check_of_a_golden_file(tmp_path):
    source = """
import dataclasses
from plsim.golden.recording import Recording
recording = Recording()
with plsim.backends.backend_named("plsim", "v5e").running(recording):
    counting(7)(X)
[golden] = recording.goldens.values()
signal.setitimer(signal.ITIMER_REAL, 0.2)
plsim.golden.check(dataclasses.replace(golden, ir=golden.ir.replace("7 : i32", "9999999 : i32")))
"""
    assert run_script(tmp_path, source).stderr.endswith("TimeoutError\n")


@pytest.mark.parametrize(
    "start",
    ["threading.Timer(0, late).start()", "concurrent.futures.ThreadPoolExecutor().submit(late)"],
)
def test_a_script_lasts_as_long_as_its_threads(start, tmp_path):
    source = f"""
def late():
    threading.Event().wait(1)
    pl.pallas_call(lambda forgotten: None, jax.typeof(X))()
{start}
"""
    result = run_script(tmp_path, source, "plsim", "run", "--chip", "v5e")
    assert (result.returncode, "error[uninitialized]" in result.stderr) == (1, True)
