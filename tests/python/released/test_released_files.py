"""What users stored with a released plsim still serves. The files are from commit c0a8e73."""

import json
import shutil
from pathlib import Path

import jax
import pytest
from processes import run_module

HERE = Path(__file__).parent
REPORT = json.loads((HERE / "report-1.json").read_text())


@pytest.fixture
def plsim_command(tmp_path):
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True)
    return lambda words: run_module("plsim", *words.split(), cwd=tmp_path)


def test_a_golden_file_passes_alone_and_against_its_script(plsim_command):
    assert "1 same" in plsim_command("check golden-1").stderr
    # The script's tanh had the CPU's bits then.
    result = plsim_command("check golden-1 --script job.py")
    assert (result.returncode, "record again" in result.stdout) == (0, True), result.stdout


def keys_of(value):
    if isinstance(value, dict):
        return {(key, *rest) for key, item in value.items() for rest in {(), *keys_of(item)}}
    return set().union(*map(keys_of, value)) if isinstance(value, list) else set()


@pytest.mark.skipif(jax.__version__ != "0.10.2", reason="a schedule fits the IR of one JAX")
def test_a_schedule_replays_and_the_report_has_all_that_it_had(plsim_command):
    [finding] = REPORT["launches"][0]["findings"]
    result = plsim_command(f"run --chip v5e --replay {finding['schedule']} --json - job.py")
    report = json.loads(result.stdout)
    assert report["launches"][0]["replayed"]
    assert report["launches"][0]["findings"][0]["message"] == finding["message"]
    assert (report["version"], keys_of(REPORT) - keys_of(report)) == (1, set())
