"""The debugger's expressions, variables, summaries and watches, and the ways into it."""

import functools
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import like, ramp
from processes import KERNELS
from subjects import debugger, line_of, traced

from plsim.debug import CommandError

X = ramp(24, 128)


def doubled(value):
    return value * 2


def last_is_not_returned(value, spare):
    kept = value + 1
    spare[:4] = value[:4] - 1
    return kept


def kernel(x_ref, out_ref, spare):
    block = x_ref[...]
    top = block.max(axis=1, keepdims=True)
    total, twice = block - top, doubled(block)
    for _ in range(2):
        total += 1
    other = last_is_not_returned(block, spare)
    renamed = twice + 1
    renamed = total
    halves = jnp.split(twice, 2)
    spare[:1] = halves[0][:1] + halves[1][:1]

    @pl.loop(2, 5)
    def _(row):
        spare[pl.ds(row, 1)] = jnp.log(x_ref[pl.ds(row, 1)] - 1300)

    out_ref[...] = renamed + twice + other


@functools.cache
def launch():
    spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
    scratch = [pltpu.VMEM((8, 128), X.dtype)]
    call = pl.pallas_call(
        kernel, like(X), grid=(3,), in_specs=[spec], out_specs=spec, scratch_shapes=scratch
    )
    return traced("tpu-v5e", lambda: call(X))


LAST = line_of(kernel, "out_ref[...] =")
IN_LOOP = line_of(kernel, "jnp.log")


def at_second_step():
    do = debugger(launch())
    do(f"break {LAST} if grid == 1", "continue")
    return do


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("top.shape", "(8, 1)"),
        ("top[1, 0]", "1280"),
        ("total[0, 0]", "-125"),
        ("twice[0, :2]", "[2050 2052]"),
        ("locals.block[0, 0] + x_ref[0, 1]", "2051.0"),
        ("np.isnan(spare).sum()", "19"),
        ("spare[4:6, 0] > 0", "[True ?]"),
        ("x_ref[grid[0], int(top[0, 0]) % 127]", "1162.0"),
    ],
)
def test_expressions(expression, shown):
    assert at_second_step()(f"print {expression}") == shown


@pytest.mark.parametrize("name", ["other", "renamed", "halves"])
def test_a_variable_that_no_op_shows_is_refused(name):
    with pytest.raises(CommandError, match=f"sets `{name}`|computed `{name}`"):
        at_second_step()(f"print {name}")


def test_a_variable_is_not_what_its_line_is_about_to_compute():
    do = debugger(launch())
    do(f"break {line_of(kernel, 'total += 1')} if grid == 1", "continue")
    assert do("print total[0, 0]") == "-127"


@pytest.mark.parametrize("command", ["summary [[1], [1, 2]]", "print (yield)", "save x.npy 'a'"])
def test_a_bad_expression_is_an_error_of_the_command(command):
    with pytest.raises(CommandError):
        at_second_step()(command)


def test_locals_lists_those_that_are_known():
    listed = [line.partition(":")[0] for line in at_second_step()("locals").splitlines()]
    assert [name for name in listed if name[0] != "#"] == ["block", "top", "total", "twice"]


@pytest.mark.parametrize("condition", ["x_ref[0, 0] > 2000", "(top > 3000).any()"])
def test_conditions_on_data_work_both_ways(condition):
    do = debugger(launch())
    assert "grid step (2)" in do(f"break {LAST} if {condition}", "continue")
    assert "At the end" in do("continue")
    assert "grid step (2)" in do("reverse-continue")


def test_a_condition_must_be_one_truth():
    with pytest.raises(CommandError, match=r"\.any\(\)"):
        debugger(launch())(f"break {LAST} if top > 3", "continue")


def test_the_step_of_a_loop():
    do = debugger(launch())
    do(f"break {IN_LOOP} if grid == 2 and loops[0] == 1", "continue")
    assert do("pipeline") == "grid = (2,), loops = (1,)"


def test_summary_and_export(tmp_path):
    do = at_second_step()
    assert do("summary spare[2:]").split("; ")[2:] == [
        "19 NaN, the first at [0, 0]",
        "1 infinite, the first at [0, 19]",
        "384 undefined, the first at [3, 0]",
        "1 zero, the first at [0, 20]",
    ]
    assert do("summary array x_ref") == "3072 elements; from 1.0 to 3072.0, mean 1536.5"
    path = tmp_path / "a value.npy"
    do(f"save {path} twice - x_ref")
    np.testing.assert_array_equal(np.load(path), X[8:16])
    assert "nan for 384 undefined" in do(f"save {path} spare")


def test_a_watch_on_a_whole_ref_follows_both_blocks_of_the_pipeline():
    do = debugger(launch())
    do("watch out_ref")
    for step in range(3):
        stop = do("continue").splitlines()[0]
        assert "1024 written, of which [0, 0]: ? ->" in stop
        assert f"grid step ({step})" in stop


def test_entry_from_python(capsys):
    launch().debug("goto end", "print grid")
    assert capsys.readouterr().out.endswith("(plsim) print grid\n(2,)\n")


def test_entry_from_a_failing_test(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    tests = "import kernels\ndef test_good(): kernels.ones()\n"
    tests += "def test_bad(): assert kernels.ones()[0, 0] == 2"
    (tmp_path / "test_it.py").write_text(tests)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--plsim=v5e", "--plsim-debug"],
        cwd=tmp_path,
        input="goto end\nprint out[0, :2]\n",
        capture_output=True,
        text=True,
    )
    assert done.stdout.count("Launch 1: `fill`") == 1
    assert "[1 1]" in done.stdout
    assert "1 failed, 1 passed" in done.stdout
