"""`pytest --plsim` and the marker. One run of pytest holds many cases, since each run is slow."""

from xml.etree import ElementTree

import pytest
from processes import KERNELS, run_module

# A conftest.py that starts JAX, before pytest has configured its plugins.
CONFTEST = "import jax; DEVICES = jax.device_count(), jax.default_backend()"

WITH_FLAGS = """
import unittest
import jax, pytest, plsim
import conftest, kernels

KIND_AT_IMPORT = jax.devices()[0].device_kind

def test_clean():
    assert conftest.DEVICES == (4, "tpu")
    assert (KIND_AT_IMPORT, kernels.ones()[0, 0]) == ("TPU v5 lite", 1)

def test_bug():
    kernels.undefined()

def test_deadlock():
    kernels.stuck().block_until_ready()

@pytest.fixture
def bad_setup():
    kernels.undefined()

@pytest.fixture
def bad_teardown():
    yield
    kernels.undefined()

def test_setup(bad_setup): pass
def test_teardown(bad_teardown): pass

@pytest.fixture
def own_block():
    with plsim.simulate("tpu-v4") as sim:
        yield sim

def test_own_block(own_block):
    kernels.ones()
    assert len(own_block.launches) == 1

def test_expected_bug():
    with pytest.raises(plsim.KernelError), plsim.simulate("v5e"):
        kernels.undefined()

@pytest.mark.plsim(warn="uninitialized")
def test_warning():
    kernels.undefined()

@pytest.mark.plsim("tpu-7x")
def test_unsupported():
    kernels.unsupported()

class Case(unittest.TestCase):
    def test_unittest(self):
        kernels.stuck().block_until_ready()

def test_after_the_failures():
    assert jax.devices()[0].device_kind == "TPU v5 lite"
    assert kernels.ones()[0, 0] == 1
"""

WITH_MARKERS = """
import jax, pytest

def kind():
    return jax.devices()[0].device_kind

@pytest.mark.plsim("h100")
class TestGpu:
    def test_class(self):
        assert "H100" in kind()

    @pytest.mark.plsim("tpu-v4")
    def test_nearest(self):
        assert kind() == "TPU v4"

@pytest.mark.plsim
def test_no_chip(): pass

@pytest.mark.plsim("a100")
def test_unknown_chip(): pass

@pytest.mark.plsim("h100", sead=1)
def test_unknown_setting(): pass

def test_unmarked():
    assert kind() == "cpu"
"""


def pytest_run(folder, source, *options):
    files = {"kernels.py": KERNELS, "conftest.py": CONFTEST, "test_it.py": source, "pytest.ini": ""}
    for name, text in files.items():
        (folder / name).write_text(text)
    options = ("-p", "plsim.pytest_plugin", "--strict-markers", "--junitxml=out.xml", *options)
    return run_module("pytest", *options, cwd=folder)


def check_outcomes(folder, expected):
    """`expected` has the start of each failure's message, and "" for a test that passes."""
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    messages = {case.get("name"): "".join(part.get("message") for part in case) for case in cases}
    assert {
        name: message[: len(expected.get(name, "")) or None] for name, message in messages.items()
    } == expected


def test_the_flag_simulates_every_test_and_blames_the_right_phase(tmp_path):
    result = pytest_run(tmp_path, WITH_FLAGS, "--plsim=v5e", "--plsim-devices=4")
    bug = "plsim.errors.KernelError: error[uninitialized]"
    deadlock = "plsim.errors.KernelError: error[deadlock]"
    check_outcomes(
        tmp_path,
        {
            "test_clean": "",
            "test_bug": bug,
            "test_deadlock": deadlock,
            "test_setup": f'failed on setup with "{bug}',
            "test_teardown": f'failed on teardown with "{bug}',
            "test_own_block": "",
            "test_expected_bug": "",
            "test_warning": "",
            "test_unsupported": "plsim.errors.Unsupported: tpu.matmul_push_rhs",
            "test_unittest": deadlock,
            "test_after_the_failures": "",
        },
    )
    assert result.returncode == 1
    assert "plsim: simulating v5e" in result.stdout
    assert " launches on v5e; 1 of 11 tests launched none (1 failed)\n" in result.stdout
    assert "KernelWarning: warning[uninitialized]" in result.stdout


def test_a_marker_simulates_its_tests_only(tmp_path):
    pytest_run(tmp_path, WITH_MARKERS)
    error = 'failed on setup with "'
    check_outcomes(
        tmp_path,
        {
            "test_class": "",
            "test_nearest": "",
            "test_no_chip": f"{error}ValueError: pytest.mark.plsim needs a chip",
            "test_unknown_chip": f"{error}ValueError: unknown chip 'a100'",
            "test_unknown_setting": f"{error}TypeError: simulate() got an unexpected keyword",
            "test_unmarked": "",
        },
    )


def test_workers_of_xdist_get_the_flags_and_can_send_warnings_back(tmp_path):
    options = ["--plsim=v5e", "--plsim-devices=4", "-n1", "-k", "clean or warning"]
    result = pytest_run(tmp_path, WITH_FLAGS, *options)
    check_outcomes(tmp_path, {"test_clean": "", "test_warning": ""})
    assert "warning[uninitialized]" in result.stdout


def test_a_bad_flag_is_a_usage_error(tmp_path):
    result = pytest_run(tmp_path, WITH_FLAGS, "--plsim=a100", "--noconftest")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "plsim: unknown chip 'a100'" in result.stderr


IDLE = """
import pytest, kernels
def test_launches(): kernels.ones(), kernels.ones()
def test_falls_back(): pass
def test_skips(): pytest.skip()
"""


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_run_says_what_it_simulated_and_can_be_made_to_fail_with_nothing(tmp_path, workers):
    options = ["--plsim=v5e", "--plsim-require-launch", workers]
    result = pytest_run(tmp_path, IDLE, *options, "-v")
    assert result.returncode == 0
    assert result.stdout.splitlines()[-2] == (
        "plsim: 2 launches on v5e; 2 of 3 tests launched none (1 passed, 1 skipped)"
    )
    assert "plsim: passed with no launch: test_it.py::test_falls_back\n" in result.stdout
    result = pytest_run(tmp_path, IDLE, *options, "-k", "falls_back")
    assert result.returncode == 1
    assert "plsim: no kernel was launched on v5e; 1 of 1 test launched none" in result.stdout


def test_a_run_that_does_not_ask_for_plsim_does_not_hear_of_it(tmp_path):
    result = pytest_run(tmp_path, IDLE, "-k", "falls_back")
    assert (result.returncode, "plsim:" in result.stdout) == (0, False)


def test_workers_tell_of_skipped_files_and_of_bugs_found_while_collecting(tmp_path):
    (tmp_path / "test_guarded.py").write_text("import pytest; pytest.skip(allow_module_level=True)")
    result = pytest_run(tmp_path, IDLE + "kernels.undefined()", "--plsim=v5e", "-n2", "-v", ".")
    assert (result.returncode, "error[uninitialized]" in result.stdout) == (1, True)
    assert "plsim: skipped with no launch: test_guarded.py\n" in result.stdout
    assert "; 1 whole file skipped\n" in result.stdout
