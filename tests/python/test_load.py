"""Long, large, endless and concurrent simulations."""

import concurrent.futures
import os
import pty
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, core_mesh, like, ramp, simulated, small_integers
from processes import KERNELS, run_module

import plsim

X = ramp(8, 128)
SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)


def count_to(limit, loop):
    def kernel(limit, out):
        out[0] = loop(limit[0])

    limit = np.int32([limit])
    return pl.pallas_call(kernel, like(limit), in_specs=[SMEM], out_specs=SMEM)(limit)


@pytest.mark.parametrize(
    "loop",
    [
        lambda limit: lax.while_loop(lambda i: i != limit, lambda i: i + 1, 0),
        lambda limit: lax.fori_loop(0, limit, lambda _, i: i + 1, 0),
    ],
    ids=["while", "for"],
)
def test_max_steps_ends_a_loop_and_names_it(loop):
    with pytest.raises(plsim.KernelError) as caught, plsim.simulate("v5e", max_steps=1000):
        count_to(1001, loop)
    [finding] = caught.value.findings
    assert "more than max_steps=1000" in finding.message
    assert finding.locations[0].line == loop.__code__.co_firstlineno
    assert simulated("v5e", lambda: count_to(1000, loop), max_steps=1000) == 1000


def test_threads_that_each_open_a_block_get_their_own_chip_and_findings():
    def add_generation(x, out):
        out[...] = x[...] + pltpu.get_tpu_info().generation

    def forward(x, out):
        out[...] = out[...] + x[...]

    def work(task):
        chip, kernel = task
        try:
            return simulated(chip, pl.pallas_call(kernel, like(X)), X)[0, 0]
        except plsim.KernelError as error:
            return error.findings[0].kind

    tasks = [("v4", add_generation), ("v5e", forward), ("v6e", add_generation)] * 3
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, tasks)) == [5, "uninitialized", 7] * 3


def test_a_ref_passed_into_jit_is_updated_in_place():
    def double(ref):
        def kernel(buffer):
            pltpu.sync_copy(ref, buffer)
            buffer[...] *= 2
            pltpu.sync_copy(buffer, ref)

        pl.kernel(kernel, mesh=core_mesh(), scratch_types=[pltpu.VMEM(X.shape, X.dtype)])()

    with plsim.simulate("v5e"):
        ref = jax.new_ref(jnp.asarray(X))
        for _ in range(2):
            jax.jit(double)(ref)
        assert_same_bits(ref[...], 4 * X)


def test_a_product_too_large_for_one_go():
    def kernel(a, b, out):
        out[...] = jnp.dot(a[...], b[...])

    a, b = small_integers(0, 600, 1024), small_integers(1, 1024, 1024)
    assert_same_bits(simulated("v6e", pl.pallas_call(kernel, like(a)), a, b), a @ b)


def script(folder, source):
    (folder / "script.py").write_text(KERNELS + source)
    return folder / "script.py"


def test_ten_thousand_launches_do_not_grow_memory(tmp_path):
    source = """
import resource
def add(x, out):
    out[...] = x[...] + 1
step = pl.pallas_call(add, jax.ShapeDtypeStruct((8, 128), np.float32))
steps = jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, x: step(x), x))
x, peaks = np.zeros((8, 128), np.float32), []
for _ in range(12):
    x = np.asarray(steps(x))
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
assert x[0, 0] == 12000 and peaks[-1] - peaks[1] < 2048, peaks
"""
    result = run_module("plsim", "run", "--chip", "v5e", script(tmp_path, source))
    assert result.returncode == 0, result.stderr
    assert "12000 launches" in result.stderr.replace(",", "")


def test_a_ring_of_64_devices_and_the_persistent_cache(tmp_path):
    source = """
import sys
jax.config.update("jax_compilation_cache_dir", "cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))
def shift(x, out, sent, received):
    right = (jax.lax.axis_index("x") + 1) % 64
    pltpu.async_remote_copy(x, out, sent, received, {"x": right}).wait()
    out[...] += pltpu.get_tpu_info().generation
x = np.arange(64 * 8 * 128, dtype=np.int32).reshape(-1, 128)
call = pl.pallas_call(shift, jax.typeof(x[:8]), scratch_shapes=[pltpu.SemaphoreType.DMA] * 2)
mesh, split = jax.sharding.Mesh(jax.devices(), ["x"]), jax.P("x")
out = jax.jit(jax.shard_map(call, mesh=mesh, in_specs=split, out_specs=split, check_vma=False))(x)
assert (np.asarray(out) == np.roll(x, 8, 0) + int(sys.argv[1])).all()
"""
    path = script(tmp_path, source)
    is_written = jax.__version_info__ >= (0, 12, 2)
    for chip, is_cached in [("v5e", False), ("v5e", is_written), ("v6e", False)]:
        words = ["run", "--chip", chip, "--devices", 64, path, chip[1]]
        result = run_module("plsim", *words, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert ("cache_hits" in result.stdout) == is_cached


def test_a_launch_that_needs_too_much_is_refused_under_a_cap_on_memory(tmp_path):
    source = """
import resource
import plsim
with plsim.simulate("v5e"):
    ones()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, used + 2**31))

def scratch(*types):
    return lambda: call(lambda out, *_: out.set(jax.numpy.ones_like(out)), scratch_shapes=types)
def huge_value(out):
    out[...] = jax.numpy.ones((2**23, 128))[:8]

for launch in [
    scratch(pltpu.HBM((2**28, 128), np.float32)),
    scratch(pltpu.VMEM((2**23, 128), np.float32)),
    scratch(pltpu.SemaphoreType.DMA((2**28,))),
    lambda: call(huge_value),
    ones,
]:
    try:
        with plsim.simulate("v5e"):
            launch()
    except (plsim.Unsupported, plsim.KernelError) as error:
        print(str(error).splitlines()[0])
"""
    result = run_module("script", cwd=script(tmp_path, source).parent)
    assert result.returncode == 0, result.stderr
    causes = ["16384 MiB", "memory-limit", "65536 semaphores", "1 GiB"]
    assert result.stderr.count("filling") == 2
    for cause, line in zip(causes, result.stdout.splitlines(), strict=True):
        assert cause in line


def test_a_long_launch_shows_progress_on_a_terminal(tmp_path):
    source = """
def slow(out):
    out[...] = jax.numpy.ones_like(out)
call(slow, grid=(2**30,))
"""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "plsim", "run", "--chip", "v5e", script(tmp_path, source)]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        try:
            while b"grid steps" not in shown:
                shown += os.read(ours, 1000)
        finally:
            process.kill()
            os.close(ours)
    assert b"launch 1, `slow`: " in shown


def test_a_fault_of_plsims_says_so_and_exits_with_4(tmp_path):
    source = """
from plsim._jax import tpu
tpu._locate = lambda *_: {}["oops"]
ones()
"""
    result = run_module("plsim", "run", "--chip", "v5e", script(tmp_path, source))
    assert result.returncode == 4
    assert "InternalError: plsim failed on a kernel that JAX accepts (KeyError" in result.stderr
    assert "Please report it" in result.stderr


def test_no_escape_in_a_line_or_a_name_reaches_the_terminal(tmp_path):
    source = """
def noisy(out, scratch):
    out[...] = scratch[...]  # \x1b[2J
call(noisy, scratch_shapes=[pltpu.VMEM((8, 128), np.float32)], name="a\\x1b[2Jb")
"""
    for command in ["run"], ["debug", "-c", "continue", "-c", "list"]:
        result = run_module("plsim", *command, "--chip", "v5e", script(tmp_path, source))
        assert "\x1b" not in result.stdout + result.stderr
        assert "# ␛[2J" in (result.stdout or result.stderr)


def test_a_repeated_warning_is_counted_in_full_and_kept_once():
    forgetful = pl.pallas_call(lambda x, out: None, like(X))
    with pytest.warns(plsim.KernelWarning), plsim.simulate("v5e", warn="uninitialized") as sim:
        lax.fori_loop(0, 1000, lambda _, x: jnp.sort(forgetful(x)), X)
    [finding] = sim.findings
    assert finding.count == len(sim.launches) == 1000
    assert len(set(map(id, sim.launches))) == 101
