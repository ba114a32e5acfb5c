"""`plsim run`."""

import json
import os

import pytest
from processes import AWKWARD_FOLDER, EXAMPLES, KERNELS, run_module

from plsim import _core
from plsim.commands import cli
from plsim.files import write_file


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / AWKWARD_FOLDER
    folder.mkdir()
    (folder / "kernels.py").write_text(KERNELS)
    return folder


def plsim_run(folder, source, *options, arguments=()):
    """The script is saved as Notepad saves it, and is run from another folder."""
    script = folder / "my script.py"
    script.write_text(f"import kernels\n{source}", "utf-8-sig", newline="\r\n")
    words = ["run", *options, script.relative_to(folder.parent), *arguments]
    return run_module("plsim", *words, cwd=folder.parent)


def test_a_clean_script_runs_as_under_python_and_leaves_its_report_and_ir(folder):
    source = """
import os, sys, jax
os.chdir("/")
print(__name__, sys.argv[1:], jax.device_count(), jax.devices()[0].device_kind, flush=True)
print(int(kernels.ones().sum() + kernels.ones().sum()))
sys.exit()
"""
    options = ["--chip", "V5E", "--devices", "3", "--json", "r é.json", "--dump-ir", "ir/new"]
    result = plsim_run(folder, source, *options, arguments=["--chip", "a b"])
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [
        "__main__ ['--chip', 'a b'] 3 TPU v5 lite",
        "2048",
    ]
    assert result.stderr.endswith(
        "filling\nfilling\n"
        "plsim: 2 launches on tpu-v5e: 0 errors, 0 warnings; 2 schedules tried; fidelity: exact\n"
    )
    report = json.loads((folder.parent / "r é.json").read_text())
    assert (report["version"], report["chip"], report["exit_code"]) == (1, "tpu-v5e", 0)
    assert [launch["name"] for launch in report["launches"]] == ["fill", "fill"]
    [dumped] = (folder.parent / "ir/new").iterdir()
    assert dumped.name == "0-fill.mlir"
    assert "tpu.vector_store" in _core.reprint(dumped.read_text())


def test_a_bug_outranks_the_scripts_own_exit_code_and_json_has_standard_output_to_itself(folder):
    source = "print('mine'); kernels.ones(); kernels.undefined(); raise SystemExit(0)"
    result = plsim_run(folder, source, "--chip", "tpu-v5e", "--json", "-")
    assert result.returncode == 1
    [finding] = json.loads(result.stdout)["launches"][1]["findings"]
    assert finding["kind"] == "uninitialized"
    assert finding["places"][0]["stack"][0]["file"] == str(folder / "kernels.py")
    for shown in ("mine\n", "filling\n", finding["text"], "1 error, 0 warnings"):
        assert result.stderr.count(shown) == 1
    assert "Traceback" not in result.stderr


def test_a_warning_is_shown_once_and_the_scripts_exit_code_stands(folder):
    source = "kernels.undefined(); kernels.undefined(); raise SystemExit(7)"
    result = plsim_run(folder, source, "--chip=v6e", "--warn=uninitialized", "--schedules=all")
    assert result.returncode == 7
    assert result.stderr.count("warning[uninitialized]") == 1
    assert "1 warning; 2 schedules tried, search finished" in result.stderr


@pytest.mark.parametrize(
    ("source", "code", "shown"),
    [
        ("assert kernels.ones()[0, 0] == 2, 'not two'", 1, "AssertionError: not two"),
        ("kernels.refused()", 2, "plsim: JAX refuses to lower this kernel for tpu-7x"),
        ("kernels.unsupported()", 3, "plsim: unsupported: tpu.matmul_push_rhs at "),
    ],
    ids=["assert", "refused", "unsupported"],
)
def test_each_outcome_has_its_exit_code(folder, source, code, shown):
    result = plsim_run(folder, source, "--chip", "tpu-7x")
    assert result.returncode == code
    assert shown in result.stderr
    assert "commands/script.py" not in result.stderr
    assert result.stderr.endswith("; the script failed\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--chip v5e", "run needs a script"),
        ("--chip v5e [b]é.py", "[b]é.py: No such file or directory"),
        ("--chip v5e .", ".: Is a directory"),
        ("--chip a100 s.py", "unknown chip 'a100'; plsim knows tpu-v4"),
        ("--chip v5e --devices 1025 s.py", "expected a number from 1 to 1024"),
        ("--chip v5e --schedules some s.py", 'schedules must be "all" or'),
        ("--chip v5e --warn races s.py", "unknown kind of finding 'races'"),
        ("--chip v5e --json no/r.json s.py", "--json needs a file in a folder that exists"),
        ("--chip v5e --dump-ir s.py s.py", "s.py: File exists"),
        ("s.py --chip v5e", "run needs --chip, before the script"),
    ],
)
def test_bad_input_is_refused_before_the_script_runs(words, message, tmp_path, monkeypatch, capsys):
    (tmp_path / "s.py").write_text("print('ran')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["plsim", "run", *words.split()])
    with pytest.raises(SystemExit) as stop:
        raise SystemExit(cli.main())
    out, err = capsys.readouterr()
    assert (stop.value.code, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    "choice",
    [
        'jax.config.update("jax_num_cpu_devices", 3)',
        'os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=3"',
    ],
)
def test_a_script_may_choose_its_number_of_devices(folder, choice):
    source = f"import jax, os\n{choice}\nkernels.ones()\nassert jax.device_count() == 3"
    (folder / "chooses.py").write_text("import kernels\n" + source)
    for command in (["run"], ["record", "--out", "goldens"]):
        result = run_module("plsim", *command, "--chip", "v5e", "chooses.py", cwd=folder)
        assert result.returncode == 0, result.stderr


def test_the_example_of_a_race_has_one():
    result = run_module("plsim", "run", "--chip", "tpu-v5e", EXAMPLES / "dma_race.py")
    assert result.returncode == 1
    assert "error[race] in kernel `double`" in result.stderr


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "report.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*report\.json'"):
        write_file(path, b"new")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_write_goes_through_a_link_and_keeps_the_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_file(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_ctrl_c_stops_a_kernel_that_would_run_for_hours(folder):
    source = """
import os, signal, threading, jax

def spin(out):
    out[...] = jax.lax.fori_loop(0, 10**8, lambda _, x: x + 1, jax.numpy.zeros(out.shape))

compiled = jax.jit(lambda: kernels.call(spin, (2048, 128))).lower().compile()
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
compiled().block_until_ready()
"""
    result = plsim_run(folder, source, "--chip", "tpu-v5e")
    assert result.returncode == 130
    assert result.stderr.endswith("plsim: interrupted\n")


def test_a_script_that_launches_nothing_can_be_made_to_fail(folder):
    result = plsim_run(folder, "", "--chip", "v5e", "--require-launch")
    assert (result.returncode, "no kernel was launched" in result.stderr) == (2, True)
    assert plsim_run(folder, "kernels.ones()", "--chip", "v5e", "--require-launch").returncode == 0
