"""tools/mutate, on a kernel whose mutants can be judged by eye."""

from processes import EXAMPLES, run_module

SCRIPT = """
import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def kernel(x, out, staged, spare, landed, token):
    out[...] = jax.numpy.zeros_like(out)
    spare[...] = jax.numpy.zeros_like(spare)
    pltpu.async_copy(x, staged, landed).wait()
    out[...] += staged[...]
    pl.semaphore_signal(token)
    pl.semaphore_wait(token)
    pl.when(x[0, 0] < 0)(lambda: pl.semaphore_wait(token))  # never runs, so it is not mutated

x = np.ones((8, 128), np.float32)
scratch = [pltpu.VMEM(x.shape, x.dtype)] * 2
scratch += [pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR]
call = pl.pallas_call(kernel, jax.typeof(x), scratch_shapes=scratch)
np.testing.assert_array_equal(call(x), x)
"""


def test_each_mutant_gets_its_verdict(tmp_path):
    (tmp_path / "k.py").write_text(SCRIPT)
    result = run_module("tools.mutate", tmp_path / "k.py", cwd=EXAMPLES.parent)
    *lines, score = result.stdout.splitlines()
    verdicts = {}
    for line in lines:
        _, mutant, verdict, remark = line.split(": ", 3)
        change, _, _, place = mutant.split()
        verdicts[change, place] = remark if verdict == "found" else verdict
    assert verdicts == {
        ("drop", "k.py:8"): "uninitialized",
        ("delay", "k.py:8"): "uninitialized",
        ("drop", "k.py:9"): "silent",
        ("drop", "k.py:10"): "race, semaphore-leak",
        ("delay", "k.py:10"): "silent",  # it passes the load of `out`, not that of `staged`
        ("drop", "k.py:12"): "deadlock",
        ("hasten", "k.py:12"): "silent",
        ("drop", "k.py:13"): "semaphore-leak",
        ("delay", "k.py:13"): "silent",
    }
    assert score == "9 mutants: 5 found, 4 silent, 4 unexplained"
    assert result.returncode == 1


SUITE = """
import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def total(x, out, slots, landed):
    copies = [pltpu.async_copy(x.at[i], slots.at[i], landed.at[i]) for i in range(2)]
    copies[0].wait()
    first = slots[0]
    copies[1].wait()
    out[...] = first - slots[1]
    out[pl.ds(pl.program_id(0), 1)] = first[:1]

def test_total():
    x = np.arange(2 * 8 * 128, dtype=np.float32).reshape(2, 8, 128)
    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA((2,))]
    specs = [pl.BlockSpec(memory_space=pl.ANY)]
    pl.pallas_call(total, x[0], grid=(1,), in_specs=specs, scratch_shapes=scratch)(x)
"""


def test_the_launches_of_a_suite_are_kept_and_mutated(tmp_path):
    (tmp_path / "test_k.py").write_text(SUITE)
    options = ["-p", "tools.mutate.collect", f"--keep-launches={tmp_path}", "--plsim=v5e"]
    run_module("pytest", *options, tmp_path / "test_k.py", cwd=EXAMPLES.parent)
    result = run_module("tools.mutate", tmp_path / "test_k", cwd=EXAMPLES.parent)
    assert result.returncode == 0
    for expected in (
        "swap vector.load at test_k.py:10: found: race",  # before its copy has landed
        "swap vector.load at test_k.py:12: wrong",  # after, which breaks no rule
        "swap tpu.memref_slice at test_k.py:8: found",
        "shift tpu.vector_store at test_k.py:13: wrong",
    ):
        assert expected in result.stdout
