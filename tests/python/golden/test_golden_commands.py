"""record, check, diff and the pytest fixture, as a user runs them."""

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from golden_helpers import HARDWARE, elementwise, nudged, plsim_command, recorded
from kernel_helpers import ramp
from processes import AWKWARD_FOLDER, KERNELS, run, run_module

import plsim
from plsim.golden import load
from plsim.pytest_plugin.golden_fixture import GoldenFixture

SCRIPT = """
import os, sys
import jax
import numpy as np
from jax.experimental import pallas as pl

def scale(x, out):
    out[...] = x[...] * int(sys.argv[1])

x = np.arange(2048, dtype=np.float32).reshape(16, 128)
call = pl.pallas_call(scale, jax.ShapeDtypeStruct((8, 128), x.dtype))
split = jax.sharding.PartitionSpec("x")
mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("x",))
jax.jit(jax.shard_map(call, mesh=mesh, in_specs=split, out_specs=split, check_vma=False))(x)
os.chdir("..")
sys.exit(*sys.argv[2:])
"""

# Makes JAX's TPU interpreter look like an accelerator, beneath everything of plsim's.
MOCK_TPU = """
import contextlib, sys, types
import jax
from jax._src.interpreters import mlir
from jax._src.pallas.pallas_call import pallas_call_p

jax.config.update("jax_num_cpu_devices", 2)
from plsim import _core
from plsim.commands import cli
from plsim._jax import devices

assert _core.__file__.endswith("_core.py")
chip = types.SimpleNamespace(
    device_kind="TPU v5 lite", is_tpu=True, cores=1, torus_rank=2, devices_per_chip=1
)
devices.pretend(contextlib.ExitStack(), chip)
real = mlir._lowerings[pallas_call_p]

def rule(ctx, *args, interpret, **params):
    assert not interpret
    return real.rule(ctx, *args, interpret=ctx.module_context.platforms[0] == "cpu", **params)

mlir._lowerings[pallas_call_p] = type(real)(rule, real.inline)
sys.exit(cli.main())
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / AWKWARD_FOLDER).mkdir()
    (folder / "script.py").write_text(SCRIPT)
    return folder


def test_a_script_is_recorded_and_later_held_to_it(folder, monkeypatch, capfd):
    words = "record --chip v5e --devices 2 --out out script.py 2"
    result = run_module("plsim", *words.split(), cwd=folder)
    assert (result.returncode, result.stderr) == (0, "plsim: wrote 1 golden file to out\n")
    monkeypatch.chdir(folder)
    assert plsim_command(monkeypatch, "check", "out") == 0
    assert "`scale` on 2 x tpu-v5e" in capfd.readouterr().out

    words = "check out --json - --script script.py 3"
    result = run_module("plsim", *words.split(), cwd=folder)
    [verdict] = json.loads(result.stdout)["verdicts"]
    assert (result.returncode, verdict["outcome"]) == (1, "differs")
    assert verdict["notes"] == ["the kernel's IR has changed"]


def test_diff_runs_a_script_against_the_interpreter(folder):
    words = "diff --against interpreter --chip v5e --devices 2 script.py 2"
    result = run_module("plsim", *words.split(), cwd=folder)
    assert result.returncode == 0, result.stderr
    assert result.stdout == "same: scale-0: `scale` on 2 x tpu-v5e, plsim against interpreter\n"


def test_a_plain_copy_records_on_hardware_even_if_the_script_then_fails(folder, monkeypatch):
    # With -S, no editable install of plsim can take the place of the copy.
    python = [sys.executable, "-S"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), *sys.path]))
    ignored = shutil.ignore_patterns("*.so")
    shutil.copytree(Path(plsim.__file__).parent, folder / "plsim", ignore=ignored)
    words = ["record", "--hardware", "--out", "out", "script.py", "2", "crashed"]
    result = run(*python, "-c", MOCK_TPU, *words, cwd=folder)
    assert (result.returncode, "wrote 1 golden file" in result.stderr) == (1, True), result.stderr
    golden = load(path := folder / "out" / "scale-0.safetensors")
    assert (golden.chip, golden.producer["kind"]) == ("TPU v5 lite", "hardware")
    assert (golden.devices, golden.fidelity) == ([0, 1], None)
    assert plsim_command(monkeypatch, "check", path) == 0

    result = run(*python, "-m", "plsim", "check", "out", cwd=folder)
    assert (result.returncode, "no compiled part" in result.stderr) == (2, True)

    before = path.read_bytes()
    result = run(*python, "-c", MOCK_TPU, *words[:-2], "3", cwd=folder)
    assert (result.returncode, "1 golden file to out/again-1" in result.stderr) == (0, True)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    words = ["record", "--chip", "v5e", "--devices", 2, "--out", path.parent, "../script.py", 2]
    result = run_module("plsim", *words, cwd=path.parent)
    assert (result.returncode, "recorded on hardware" in result.stderr) == (2, True)
    assert path.read_bytes() == before


@pytest.mark.parametrize("command", ["record --hardware --out out script.py", "probe --out out"])
def test_with_no_accelerator_nothing_is_recorded(command, folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    assert plsim_command(monkeypatch, *command.split()) == 2
    assert "there is no accelerator here" in capfd.readouterr().err
    assert not (folder / "out").exists()


@pytest.fixture(scope="module")
def doubled():
    return recorded(elementwise(lambda x: x * 2), ramp(8, 128))


def fill(folder, **goldens):
    (folder / "inner").mkdir(parents=True)
    for name, golden in goldens.items():
        golden.save(folder / "inner" / f"{name}.SafeTensors")
    return folder


def test_diff_pairs_the_files_of_two_folders(doubled, tmp_path, monkeypatch):
    ours = fill(tmp_path / "a", same=doubled, other=doubled, lost=doubled)
    theirs = fill(tmp_path / "b", same=doubled, other=nudged(doubled, 0), new=doubled)
    assert plsim_command(monkeypatch, "diff", ours, ours) == 0
    assert plsim_command(monkeypatch, "diff", ours, theirs, "--json", tmp_path / "out") == 1
    verdicts = json.loads((tmp_path / "out").read_text())["verdicts"]
    outcomes = {Path(verdict["name"]).stem: verdict["outcome"] for verdict in verdicts}
    assert outcomes == {"same": "same", "other": "differs", "lost": "differs", "new": "differs"}


def test_both_programs_check_alike_and_go_on_past_a_bad_file(doubled, tmp_path, monkeypatch):
    goldens = fill(tmp_path / "a", good=doubled, wrong=nudged(doubled, (0, 1, 2)))
    (goldens / "cut.safetensors").write_bytes(doubled.to_bytes()[:-5])
    assert plsim_command(monkeypatch, "check", goldens, "--json", tmp_path / "out") == 1
    report = json.loads((tmp_path / "out").read_text())
    assert [each["outcome"] for each in report["verdicts"]] == ["bad-input", "same", "differs"]
    plsim_ir = Path(sysconfig.get_path("scripts"), "plsim-ir")
    result = run(plsim_ir, "check", goldens, "--json", "-")
    assert (result.returncode, json.loads(result.stdout)) == (1, report)
    assert result.stderr.endswith("3 launches: 1 same, 1 differs, 1 bad-input\n")
    result = run(plsim_ir, "check", "--json", *(goldens / "inner").iterdir())
    assert (result.returncode, "would overwrite" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check .", "holds no *.safetensors file"),
        ("check missing", "missing: No such file"),
        ("check . --rtol nan", "rtol must be a finite number"),
        ("check --json a.safetensors b.safetensors", "would overwrite a.safetensors"),
        ("diff script.py", "two files or folders"),
        ("diff . script.py", "holds no"),
        ("record --chip v5e script.py", "needs --out"),
    ],
)
def test_bad_input_is_named(words, message, folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    assert plsim_command(monkeypatch, *words.split()) == 2
    assert message in "".join(capfd.readouterr())


def test_the_fixture_writes_compares_and_spares_hardware(request, tmp_path, monkeypatch):
    monkeypatch.setattr(request.node, "path", tmp_path / "test_mine.py")

    def launch(*factors, update=False):
        monkeypatch.setattr(request.config.option, "plsim_update", update, raising=False)
        with plsim.simulate("tpu-v5e"), GoldenFixture(request)() as folder:
            for factor in factors:
                elementwise(lambda x: x * factor)(ramp(8, 128))
        return sorted(folder.iterdir())

    with pytest.raises(pytest.fail.Exception, match="--plsim-update writes them"):
        launch(2)
    first, second = launch(2, 3, update=True)
    assert first.parts[-5:-3] + first.parts[-2:-1] == ("goldens", "test_mine", "tpu-v5-lite")
    assert launch(2, 3) == [first, second]
    with pytest.raises(plsim.KernelError, match="no such launch"):
        launch(2)
    with pytest.raises(pytest.fail.Exception, match="no Pallas kernel"):
        launch(update=True)
    assert launch(2, update=True) == [first]

    nudged(load(first), 0, 0, **HARDWARE).save(first)
    with pytest.raises(plsim.KernelError, match="plsim against hardware"):
        launch(5, update=True)


TESTS = """
import pytest
from kernels import ones

@pytest.mark.plsim("v5e")
@pytest.mark.parametrize("case", ["a", "A"])
def test_ones(golden, case):
    with golden():
        ones()
    with golden("again"):
        ones()

def test_with_no_chip(golden):
    with golden():
        ones()
"""


def test_pytest_updates_golden_files(folder):
    (folder / "test_mine.py").write_text(TESTS)
    (folder / "kernels.py").write_text(KERNELS)
    result = run_module("pytest", "-p", "plsim.pytest_plugin", "--plsim-update", cwd=folder)
    assert "1 failed, 2 passed" in result.stdout
    assert "no accelerator here" in result.stdout
    assert len({str(path).lower() for path in folder.glob("goldens/**/fill-0.safetensors")}) == 4


BLOCKS = """
import os
import numpy as np
from jax.experimental import pallas as pl

def scale(x, out):
    out[...] = x[...] * int(os.environ["FACTOR"])

for start, rows in enumerate(map(int, os.environ["ROWS"].split())):
    x = start + np.ones((64, 128), np.float32)
    block = pl.BlockSpec((rows, 128), lambda i: (i, 0))
    specs = {"grid": 64 // rows, "in_specs": [block], "out_specs": block}
    pl.pallas_call(scale, x, **specs, name=f"scale-bm_{rows}" + "-long" * 20)(x)
"""


def test_files_outlive_the_block_sizes_in_their_kernels_names(folder, monkeypatch):
    def outcome(words, rows, factor=2):
        monkeypatch.setenv("ROWS", rows)
        monkeypatch.setenv("FACTOR", str(factor))
        result = run_module("plsim", *words.split(), cwd=folder)
        return result.returncode, result.stderr.splitlines()[-1]

    (folder / "script.py").write_text(BLOCKS)
    assert outcome("record --chip v5e --out out script.py", "8 16")[0] == 0
    check = "check out --script script.py --allow-changed-kernel"
    assert outcome(check, "64 32") == (0, "plsim: 2 launches: 2 same")
    assert outcome(check, "16 8") == (0, "plsim: 2 launches: 2 same")
    assert outcome(check, "64 32", factor=3)[0] == 1
