"""The debugger's commands. test_lessons.py follows whole sessions."""

import functools
import io
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from command import plsim_command
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import like, ramp
from subjects import EXAMPLES, debugger, lesson, line_of, traced

from plsim.debug import CommandError

X = ramp(24, 128)
TILE = like(X[:8])


def code(printed):
    """The source text of the line that a command has stopped on."""
    return printed.splitlines()[-1].partition("  ")[2]


def halved(value):
    shifted = value + 1
    return jnp.where(shifted > 0, shifted / 2, 0)


def pipelined(x_ref, out_ref):
    block = x_ref[...]
    half = halved(block)
    for row in range(2):
        out_ref[row, :] = half[row]

    @pl.loop(2, 8)
    def _(row):
        out_ref[pl.ds(row, 1), :] = x_ref[pl.ds(row, 1), :] * -1


@functools.cache
def two_launches():
    spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
    call = pl.pallas_call(pipelined, like(X), grid=(3,), in_specs=[spec], out_specs=spec)
    return traced("tpu-v5e", lambda: call(call(X)))


def test_step_enters_a_call_and_next_does_not():
    do = debugger(two_launches())
    stepped = [code(do("step")) for _ in range(5)]
    assert stepped == [
        "shifted = value + 1",
        "return jnp.where(shifted > 0, shifted / 2, 0)",
        *["out_ref[row, :] = half[row]"] * 2,
        "@pl.loop(2, 8)",
    ]
    assert [code(do("back")) for _ in range(5)] == [*stepped[-2::-1], "block = x_ref[...]"]
    assert [code(do("next")) for _ in range(2)] == ["half = halved(block)", stepped[2]]
    assert "called from" in do("back", "where")
    assert code(do("finish")) == stepped[2]
    assert code(do("next 3")).startswith("out_ref[pl.ds(row, 1), :] =")


@pytest.mark.parametrize(
    ("text", "hits"),
    [("def pipelined", 1), ("half = ", 1), ("half[row]", 2), ("@pl.loop", 1), ("* -1", 6)],
)
def test_a_breakpoint_is_hit_once_for_each_visit(text, hits):
    do = debugger(two_launches())
    do(f"break test_debugger.py:{line_of(pipelined, text)} if grid == 1")
    forwards = []
    while "Breakpoint" in (printed := do("continue")):
        assert "grid step (1)" in printed
        forwards.append(printed.splitlines()[-2])
    assert printed.endswith("has finished")
    assert len(forwards) == 2 * hits
    assert [do("rc").splitlines()[-2] for _ in forwards] == forwards[::-1]


def test_a_line_that_makes_a_call_can_be_entered_and_gives_its_result():
    do = debugger(two_launches())
    assert code(do("next")) == "half = halved(block)"
    assert "[1 1.5 2 2.5 3 3.5 ...]" in do("values")
    assert code(do("step")) == "shifted = value + 1"
    assert [code(do(x)) for x in ("up", "down")] == ["half = halved(block)", "shifted = value + 1"]
    assert "[1 1.5 2 2.5 3 3.5 ...]" in do("fin", f"values {line_of(pipelined, 'half = ')}")


def test_breaking_in_a_function_once_and_running_until_a_line():
    do = debugger(two_launches())
    assert code(do("tbreak halved", "continue")) == "shifted = value + 1"
    assert do("info breakpoints") == "There are none."
    assert code(do("until 9999")) == "out_ref[row, :] = half[row]"
    assert code(do("until")) == "@pl.loop(2, 8)"
    assert code(do("break test_debugger.py:pipelined", "continue")) == "block = x_ref[...]"
    assert do("print grid") == "(1,)"
    assert code(do(f"until {line_of(pipelined, '* -1')}")).endswith("* -1")
    do(f"break {line_of(halved, 'value + 1')} if grid[1]")
    with pytest.raises(CommandError, match=r"breakpoint at .* if grid\[1\] fails: IndexError"):
        do("continue")
    assert do("del 2 3", "break") == "There are none."


def test_until_stops_in_the_caller_when_the_call_returns():
    def kernel(x_ref, out_ref):
        half = halved(x_ref[...])
        out_ref[...] = halved(half)

    do = debugger(traced("tpu-v5e", lambda: pl.pallas_call(kernel, TILE)(X[:8])))
    assert code(do("tbreak halved", "continue", "until 9999")) == "out_ref[...] = halved(half)"


def test_list_goes_on_and_takes_a_range_or_a_function():
    do = debugger(two_launches())

    def lines(*commands):
        return [int(row.split()[0]) for row in do(*commands).splitlines()]

    here = line_of(pipelined, "block = ")
    assert lines("list") + lines("list") == list(range(here - 5, here + 17))
    assert lines("where", "list")[5] == here
    assert lines("list 2, 4") == [2, 3, 4]
    assert lines("list test_debugger.py:1")[0] == 1
    assert lines("list halved")[5] == line_of(halved, "value + 1")


def test_each_block_has_its_own_barrier_and_a_watch_shows_its_arrivals():
    def kernel(out_ref, met):
        plgpu.barrier_arrive(met)
        plgpu.barrier_arrive(met)
        plgpu.barrier_wait(met)

    options = {"scratch_types": [plgpu.Barrier(num_arrivals=2)], "grid_names": ("block",)}
    do = debugger(traced("h100", plgpu.kernel(kernel, out_type=TILE, grid=(2,), **options)))
    do(f"tbreak {line_of(kernel, '_wait') - 1} if block == 1", "continue")
    assert "met of block (1): phase 1 has 1 of 2 arrivals" in do("semaphores")
    change = "(phase 1 has 1 of 2 arrivals) -> (phase 2 has 0 of 2 arrivals)"
    assert change in do("watch met", "continue")


def test_print_agrees_with_numpy_before_and_after_going_back():
    do = debugger(two_launches())
    do(f"break {line_of(pipelined, '@pl.loop')} if grid[0] == 2", "continue")

    def numbers(command):
        return [float(x) for x in re.findall(r"[-\d.]+", do(command).partition("\n")[2])]

    for index in ["0, :3", "-1, ::-50", "..., 7", "grid[0], 5", "1:3, 2:4"]:
        expected = eval(f"X[16:][{index}]", {"X": X, "grid": (2,)})
        assert numbers(f"print x_ref[{index}]") == expected.ravel().tolist()
    assert numbers("array x_ref[::8, 0]") == X[::8, 0].tolist()
    assert do("print out_ref[1:3, 0]").splitlines()[1:] == [
        "[1089    ?]",
        "1 of 2 elements are undefined (?)",
    ]
    assert do("back", "print out_ref[:2, 0]").splitlines()[1] == "[1025    ?]"
    assert do("print/x x_ref[0, 0]").endswith(hex(X[16, 0].view(np.uint32)))
    assert do("print x_ref").splitlines()[1] == "[[2049 2050 2051 ... 2174 2175 2176]"


def test_values_of_this_line_and_of_an_earlier_one():
    do = debugger(two_launches())
    printed = do("step 2", "values")
    assert re.findall(r"\$\d = (.*)  \(", printed) == [
        "shifted > 0",
        "shifted / 2",
        "jnp.where(shifted > 0, shifted / 2, 0)",
    ]
    assert do("print $3[1, :2]") == "[  65 65.5]"
    assert "[2 3 4 5 6 7 ...]" in do(f"values {line_of(halved, 'value + 1')}")


def test_who_and_watch_follow_an_element_through_the_pipeline():
    do = debugger(two_launches())
    assert "? -> 1 at step" in do("watch out_ref[0, 0]", "continue")
    # The buffer's next block is that of the step after the next.
    assert re.search(r"\? -> 1025 .* grid step \(2\)", do("continue"))
    assert "was set to 513 " in (who := do("goto end", "who array out_ref[8, 0]"))
    assert "by the write-back" in who


def test_threads_semaphores_and_copies_of_a_ring():
    do = debugger(lesson("ring"))
    printed = do("break 24 if device == 2", "continue")
    assert "thread 2 (device 2, core 0)" in printed
    assert re.search(r"DMA from `out_ref\[2, .* on device 2 to .* on device 3", do("copies"))
    assert "device 3: received[0]: 0 bytes, and a DMA that is not yet awaited" in do("sems")
    blocked = "* thread 2 (device 2, core 0) at ring.py:24 waits for 4096 bytes on `sent`"
    assert blocked in do("goto +1", "thread 2", "info threads")
    assert "4096 -> 0" in do("delete", "watch sent", "goto end", "reverse-continue")
    assert "0 -> 4096" in do("reverse-continue")
    assert do("goto end", "thread 1", "print x_ref[0, 0]").endswith("\n1")


def test_it_stops_before_a_check_fails_and_shows_the_line():
    def kernel(x_ref, out_ref):
        pl.debug_check(x_ref[0, 0] > pl.program_id(0), "too small")
        out_ref[...] = x_ref[...]

    with pl.enable_debug_checks():
        simulation = traced("tpu-v5e", lambda: pl.pallas_call(kernel, TILE, grid=(3,))(X[:8]))
    [finding] = simulation.findings
    assert (finding.kind, finding.locations[0].line) == ("assertion", line_of(kernel, "small"))
    do = debugger(simulation)
    printed = do("continue")
    assert "too small" in printed
    assert "grid step (1)" in printed.splitlines()[-2]
    assert code(printed).startswith("pl.debug_check")
    assert "gets no further" in do("continue")


def test_a_deadlock_shows_who_waits_for_what():
    def kernel(out_ref, met):
        @pl.when(jax.lax.axis_index("group") == 1)
        def _():
            plgpu.barrier_arrive(met)
            plgpu.barrier_wait(met)

    options = {"scratch_types": [plgpu.Barrier(num_arrivals=2)], "thread_name": "group"}
    call = plgpu.kernel(kernel, out_type=TILE, num_threads=2, **options)
    do = debugger(traced("h100", call))
    printed = do("continue")
    assert printed.startswith("error[deadlock]")
    assert code(printed) == "plgpu.barrier_wait(met)"
    finished, stuck = do("threads").splitlines()
    assert finished.endswith("warpgroup 0) has finished")
    assert stuck.endswith("waits for phase 1 of `met`, which has 1 of 2 arrivals")


def test_a_race_in_a_loop_links_to_the_round_that_caused_it():
    def kernel(x_ref, out_ref, slots, arrived):
        def copy(i):
            return pltpu.make_async_copy(x_ref, slots.at[i], arrived.at[i])

        pl.loop(0, 4)(lambda i: copy(i).start())
        out_ref[...] = slots[1]
        pl.loop(0, 4)(lambda i: copy(i).wait())

    scratch = [pltpu.VMEM((4, 8, 128), X.dtype), pltpu.SemaphoreType.DMA((4,))]
    call = pl.pallas_call(kernel, TILE, scratch_shapes=scratch)
    do = debugger(traced("tpu-v5e", lambda: call(X[:8]), policy="latest"))
    [first] = re.findall(r"step (\d+): starts a DMA", do("continue"))
    assert re.search(rf"`slots\[1, 0:8, 0:128\]`, started at step {first} ", do("copies"))


def test_the_schedule_shown_is_the_one_that_failed():
    def kernel(out_ref):
        arrived = pl.get_global(plgpu.SemaphoreType.REGULAR)
        pl.when(jax.lax.axis_index("block") == 0)(lambda: pl.semaphore_signal(arrived))

        @pl.when(jax.lax.axis_index("block") == 1)
        def _():
            out_ref[pl.semaphore_read(arrived) - 1] = 1

    call = plgpu.kernel(kernel, out_type=like(np.int32([0])), grid=(2,), grid_names=("block",))
    seeds = (seed for seed in range(50) if not traced("h100", call, seed=seed).findings)
    do = debugger(traced("h100", call, seed=next(seeds), schedules=50))
    assert do("continue").startswith("error[out-of-bounds]")


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("contine", "try `continue`"),
        ("u", "try `until`, or `up`"),
        ("up", "outermost call"),
        ("break gather", "no kernel has code in a function `gather`"),
        ("list 999", "has 42 lines"),
        ("print x_ref[0][0]", "one index for all dimensions"),
        ("break 1", "only from line"),
        ("break other.py:3", "no kernel has code in other.py"),
        ("break 23 if rank == 1", "`rank` is not known here"),
        ("break 23 if device =", "not a Python expression"),
        ("print me", "this thread has out_ref, x_ref"),
        ("print x_ref[8]", "outside dimension 0, of size 8"),
        ("print x_ref[0, 0, 0]", "too many indices"),
        ("print x_ref[0.5]", "whole number or a slice"),
        ("print x_ref[::0]", "whole number or a slice"),
        ("print $1", "there is no $1"),
        ("print/q x_ref", "the formats are"),
        ("print", "expected the name of a ref"),
        ("who x_ref", "give one element"),
        ("values 27", "comes to it at step"),
        ("thread 4", "from 0 to 3"),
        ("goto -100", "go from 0 to"),
        ("goto", "expected a step"),
        ("launch 2", "there is no launch 2"),
        ("delete 1", "there is no breakpoint"),
        ("finish", "in no call"),
        ("continue 2", "takes no argument"),
    ],
)
def test_a_mistake_is_named(line, says):
    with pytest.raises(CommandError, match=re.escape(says)):
        debugger(lesson("ring"))(line)


def test_commands_come_from_a_file_as_windows_saves_it(tmp_path, monkeypatch, capsys):
    commands = tmp_path / "my commands.txt"
    commands.write_bytes("\ufeff# a comment\r\n\r\nNEXT\r\nbogus\r\nquit\r\nnext\r\n".encode())
    arguments = "debug", "--chip", "v5e", "-x", commands, EXAMPLES / "dma_race_fixed.py"
    exit_code, printed = plsim_command(monkeypatch, capsys, *arguments)
    assert exit_code == 2
    assert re.findall(r"\(plsim\) (.*)", printed) == ["NEXT", "bogus", "quit"]
    assert printed.count("error: ") == 1


def test_a_golden_file_brings_its_chip_inputs_and_source(tmp_path, monkeypatch, capsys):
    script = tmp_path / "double.py"
    script.write_text((EXAMPLES / "dma_race_fixed.py").read_text())
    monkeypatch.chdir(tmp_path)
    plsim_command(monkeypatch, capsys, "record", "--chip", "v5e", "--out", "goldens", script)
    script.unlink()
    [golden] = tmp_path.glob("goldens/*")
    monkeypatch.setattr("sys.stdin", io.StringIO("step\ngoto end\nprint out_ref[0, :3]\n"))
    exit_code, printed = plsim_command(monkeypatch, capsys, "debug", golden)
    assert exit_code == 0
    assert "  copy.wait()\n" in printed
    assert printed.endswith("[0 2 4]\n")
