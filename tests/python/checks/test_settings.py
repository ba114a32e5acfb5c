"""warn= and check=False."""

import pytest
import test_other_kinds
import test_tpu_races
from verdicts import simulation_of

import plsim

RACE = test_tpu_races.test_store_into_the_target_of_a_dma.build(True)


@pytest.mark.parametrize(
    "rule", ["race", " Race", "race:kernel=clear_*", "race:file=checks/test_tpu_races.py"]
)
def test_a_rule_makes_a_warning(rule):
    with pytest.warns(plsim.KernelWarning, match=r"warning\[race\]"):
        sim = simulation_of("tpu-v5e", RACE, warn=[rule])
    assert not sim.launches[0].errors


@pytest.mark.parametrize("rule", ["uninitialized", "race:kernel=clear", "race:file=races.py"])
def test_another_rule_does_not(rule):
    assert simulation_of("tpu-v5e", RACE, warn=[rule]).launches[0].errors


@pytest.mark.parametrize("rule", ["races", "race:line=3", "race:kernel=", "deadlock", 3])
def test_bad_rule(rule):
    with pytest.raises(ValueError):
        plsim.simulate("tpu-v5e", warn=[rule])


def test_rules_of_the_project(tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    monkeypatch.chdir(tmp_path / "kernels")
    (tmp_path / "pyproject.toml").write_text('[tool.plsim]\nwarn = ["race:kernel=clear_early"]')
    with pytest.warns(plsim.KernelWarning):
        assert not simulation_of("tpu-v5e", RACE).launches[0].errors
    (tmp_path / "pyproject.toml").write_text('[tool.plsim]\nallow = ["race"]')
    with pytest.raises(ValueError, match=r"pyproject\.toml.*'allow'"):
        plsim.simulate("tpu-v5e")


def test_without_checks_only_what_ends_a_run_is_reported():
    assert not simulation_of("tpu-v5e", RACE, check=False).findings
    for test in (test_other_kinds.test_wait_for_more_than_arrives, test_other_kinds.test_device_id):
        [finding] = simulation_of(test.chip, test.build(True), check=False).findings
        assert finding.kind == test.kind


@pytest.mark.parametrize("name", ["test_device_id", "test_semaphore_index"])
def test_what_the_run_cannot_go_on_from_stays_an_error(name):
    case = getattr(test_other_kinds, name)
    [finding] = simulation_of(case.chip, case.build(True), warn="out-of-bounds").findings
    assert finding.severity == "error"
    assert "allow" not in finding.text


def test_a_load_that_may_leave_its_ref_gives_undefined_values():
    launch = test_other_kinds.test_view_may_leave_its_ref_and_an_access_may_not.build(True)
    with pytest.warns(plsim.KernelWarning, match=r"warning\[out-of-bounds\]"):
        [error] = simulation_of("tpu-v5e", launch, warn="out-of-bounds").launches[0].errors
    assert error.kind == "uninitialized"


UNWRITTEN = """
import numpy as np
from jax.experimental import pallas as pl

pl.pallas_call(lambda out: None, np.zeros((8, 128), np.float32))()
"""


@pytest.mark.filterwarnings("ignore::plsim.KernelWarning")
@pytest.mark.parametrize("has_root", [True, False])
def test_the_suggested_rule_covers_one_file_of_the_project(tmp_path, monkeypatch, has_root):
    files = [tmp_path / folder / "kernel.py" for folder in ("", "moe", "v[2]", "v2")]
    if has_root:
        (tmp_path / "pyproject.toml").write_text("")
    monkeypatch.chdir(tmp_path)

    def errors(file, warn=()):
        code = compile(UNWRITTEN, file, "exec")
        return simulation_of("v5e", lambda: exec(code, {}), warn=warn).launches[0].errors

    for file in files:
        rule = errors(file)[0].text.partition('warn=["')[2].partition('"')[0]
        assert str(tmp_path) not in rule
        assert [other for other in files if not errors(other, rule)] == [file]
