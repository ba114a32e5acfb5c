"""`plsim conformance`, on a small project of its own."""

import json

import pytest
from processes import AWKWARD_FOLDER, KERNELS, run_module

TESTS = """
import os, socket, time
import pytest
import serving_stack.models, sibling
from project import kernels

def note():
    with open("ran", "a") as file:
        file.write(os.environ["PYTEST_CURRENT_TEST"] + "\\n")

def test_clean(): note(), kernels.ones()
def test_no_launch(): note()
def test_skip(): pytest.skip()
def test_bug(): note(), kernels.undefined()
def test_unsupported(): kernels.unsupported()
def test_hang(): time.sleep(1000)
def test_crash(): os._exit(3)
def test_unwanted(): assert False

def test_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        with pytest.raises(OSError, match="no network"):
            client.connect(server.getsockname())
"""
SUITE = """
skip_init = ["project"]
mock = ["serving_stack"]
deselect = ["*unwanted"]
runs = [{ file = "tests/test_it.py", chip = "V5E", devices = 2 }]
verdicts = [
  { cause = "Scratch | is read first.", test = "*::test_bug", message = 'error\\[uninit' },
  { cause = "Needs the matrix unit.", message = "Unsupported", left_out = true },
]
"""
CELLS = ["%time 1\nfrom project import kernels", "x = kernels.ones()", "assert x.sum() == 1024"]


@pytest.fixture
def conformance(tmp_path):
    cells = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in CELLS]
    files = {
        "project/__init__.py": "raise SystemExit",
        "project/kernels.py": KERNELS,
        "tests/test_it.py": TESTS,
        "tests/sibling.py": "",
        "pytest.ini": "[pytest]\naddopts = -x",
        "tests/test_broken.py": "import not_installed",
        "tests/test_idle.py": "def test_nothing(): pass",
        "tour.ipynb": json.dumps({"cells": [{"cell_type": "markdown", "source": []}, *cells]}),
    }
    for name, text in files.items():
        (path := tmp_path / AWKWARD_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (tmp_path / "suite.toml").write_text(SUITE, newline="\r\n")

    def run(*words, files=()):
        options = ["--suite", "suite.toml", "--jobs", "2", *words]
        return run_module("plsim", "conformance", *options, AWKWARD_FOLDER, *files, cwd=tmp_path)

    return run


def test_a_suite_survives_hangs_and_crashes_and_resumes(conformance, tmp_path):
    def ran():
        return sorted((tmp_path / AWKWARD_FOLDER / "ran").read_text().split("\n"))

    assert "| 8 | 3 |" in conformance("--sample", "3", "--timeout", "15").stdout
    result = conformance("--timeout", "15")
    assert result.stdout.splitlines()[2:4] == [
        "| `test_it.py` | tpu-v5e x 2 | 8 | 8 | 1 | 1 | 3 | 2 | 3 | 50.0 % |",
        "| **all** |  | 8 | 8 | 1 | 1 | 3 | 2 | 3 | 50.0 % |",
    ]
    assert "| 2 | No verdict yet. |\n" in result.stdout
    assert "| 1 | Scratch \\| is read first. |\n" in result.stdout
    assert "test_hang: timeout after" in result.stderr
    assert "test_crash: crashed after" in result.stderr
    assert result.returncode == 1
    once = ran()
    assert len(once) == len(set(once)) == 4
    assert conformance().stdout == result.stdout
    assert ran() == once


def test_failures_can_be_tried_again(conformance, tmp_path):
    options, files = ["--chip", "v5e"], ["tests/test_broken.py"]
    result = conformance(*options, files=files)
    assert (result.returncode, "1 failure with no verdict" in result.stderr) == (1, True)
    (tmp_path / AWKWARD_FOLDER / files[0]).write_text(
        "from project import kernels\ndef test_it(): kernels.undefined()"
    )
    assert conformance(*options, files=files).returncode == 1
    result = conformance(*options, "--retry", "--warn", "uninitialized", files=files)
    assert (result.returncode, "| 100.0 % |" in result.stdout) == (0, True)
    assert "resuming from 1 result" in result.stderr
    result = conformance(*options, files=files)
    assert (result.returncode, "made with the rule uninitialized" in result.stderr) == (2, True)
    assert conformance(*options, "--devices", "2", files=files).returncode == 1


def test_a_suite_picks_its_tests_and_may_ignore_a_reason_to_skip(conformance, tmp_path):
    (tmp_path / AWKWARD_FOLDER / "tests/test_it.py").write_text(
        "import pytest\nfrom project import kernels\n"
        "@pytest.mark.skip(reason='Slow.')\ndef test_new_slow(): kernels.ones()\n"
        "@pytest.mark.skip(reason='Broken.')\ndef test_new_broken(): assert False\n"
        "def test_old(): assert False\n"
    )
    (tmp_path / "suite.toml").write_text(f"select = ['test_new*']\nunskip = ['Slow.']{SUITE}")
    result = conformance()
    assert "| **all** |  | 2 | 2 | 1 | 0 | 1 | 0 | 0 | 100.0 % |" in result.stdout


def test_the_cells_of_a_notebook_run_in_order(conformance):
    result = conformance("--chip", "v5e", files=["tour.ipynb"])
    assert "| `tour.ipynb` | tpu-v5e | 3 | 3 | 0 | 0 | 3 | 2 | 0 | 100.0 % |" in result.stdout
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("words", "files", "cause"),
    [
        (["--chip", "v5e"], ["tests/test_idle.py"], "no kernel was launched"),
        (["--chip", "v5e"], ["nowhere.py"], "has no file nowhere.py"),
        ([], ["tests/test_idle.py"], "give --chip"),
        (["--results", "suite.toml"], [], "is not a results file"),
        (["--suite", "torch"], [], "nor one of the suites"),
        (["--sample", "0"], [], "from 1 on"),
        (["--warn", "races"], [], "unknown kind"),
    ],
)
def test_what_is_no_success(conformance, words, files, cause):
    result = conformance(*words, files=files)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("field", ["checkout", "jax", "pytest_options"])
def test_results_from_other_conditions_are_not_resumed(conformance, tmp_path, field):
    conformance("--chip", "v5e", files=["tests/test_idle.py"])
    path = tmp_path / "conformance.jsonl"
    path.write_text(path.read_text().replace(f'"{field}": "', f'"{field}": "other'))
    result = conformance("--chip", "v5e", files=["tests/test_idle.py"])
    assert (result.returncode, "was made with" in result.stderr) == (2, True)
