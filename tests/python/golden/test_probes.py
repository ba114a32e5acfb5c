"""Every probe lowers and runs clean, and the judge tells a confirmation from a refutation."""

import functools
import re
from pathlib import Path

import jax
import pytest
from golden_helpers import HARDWARE, nudged, plsim_command

from plsim.golden import backends
from plsim.probes import survey

FIDELITY = Path(__file__).parents[3] / "docs" / "fidelity.md"
# Pallas has no op that lowers to these, or none for floats.
NOT_IN_PALLAS = {
    "h100": {"arith.remf", "math.log1p", "math.powf", "math.tan", "plsim.async_store"},
    "tpu-v6e": {"arith.negf"},
}
# JAX 0.10 cannot lower some of these, on one kind of chip or both.
NEWER = {
    "convolution",
    "matmul-float32-high",
    "sqrt",
    "sqrt-approx",
    "sum",
    "sum-atomic",
    "mma-float8_e4m3fn-into-float32",
}


@functools.cache
def probes(chip):
    return survey.probes_for(chip.startswith("tpu"))


def rehearsed(chip, name):
    return survey.record(probes(chip)[name], backends.backend_named("plsim", chip))


def open_claims(chip):
    """The ops that docs/fidelity.md labels assumed or bounded, with the label."""
    section = FIDELITY.read_text().partition("## TPU" if "tpu" in chip else "## GPU")[2]
    table = section.partition("\n## ")[0].strip().splitlines()
    header, _, *rows = ([cell.strip(" `") for cell in row.split("|")] for row in table)
    claims = {(row[1], row[header.index(chip)].split()[0]) for row in rows}
    return {claim for claim in claims if claim[1] in ("assumed", "bounded")}


@pytest.mark.parametrize("chip", ["tpu-v6e", "h100"])
def test_the_probes_run_and_cover_every_open_claim(chip):
    missing = NEWER if jax.__version_info__ < (0, 11) else set()
    covered = set()
    for name in {name for name in probes(chip).keys() - missing if "tcgen05" not in name}:
        fidelity = rehearsed(chip, name).fidelity
        covered |= {(note["op"], note["label"]) for note in fidelity["notes"]}
        if fidelity["label"] == "bounded" and probes(chip)[name].bound is None:
            assert re.search(r"\d ulp", str(fidelity["notes"])), f"{name} has no bound"
    uncovered = {op for op, _ in open_claims(chip) - covered}
    assert uncovered == NOT_IN_PALLAS[chip] or missing


@pytest.mark.parametrize("name", [name for name in probes("b200") if "tcgen05" in name])
def test_a_probe_of_tcgen05_runs_on_blackwell_and_is_skipped_on_hopper(name):
    if "float32-into" in name and jax.__version_info__ < (0, 12, 2):
        pytest.skip("this JAX has no float32 operands")
    assert rehearsed("b200", name).fidelity["label"] == ("exact" if "int8" in name else "assumed")
    with pytest.raises(survey.Skipped, match="needs Blackwell"):
        rehearsed("h100", name)


@pytest.mark.parametrize(
    ("name", "ulps", "is_confirmed"),
    [
        ("exp", 65, True),
        ("exp", 66, False),
        ("sum-rows", 200, True),
        ("sum-rows", 600, False),
        ("sin", 0, True),
        ("sin", 1, False),
        ("store-strided", 1, False),
    ],
)
def test_a_label_holds_up_to_its_bound(name, ulps, is_confirmed):
    theirs = nudged(rehearsed("tpu-v6e", name), (0, 0, 9), ulps, **HARDWARE)
    assert survey.judge(theirs, probes("tpu-v6e")[name]).is_confirmed == is_confirmed


def test_the_command_records_and_judges(tmp_path, monkeypatch, capfd):
    words = ["probe", "--backend", "interpreter", "--chip", "v6e", "--only", "store-[ms]*", "--out"]
    assert plsim_command(monkeypatch, *words, tmp_path) == 0
    assert "2 probes confirm their labels, and 0 refute them; results from interpreter settle" in (
        capfd.readouterr().err
    )
    nudged(rehearsed("tpu-v6e", "sin"), (0, 3), **HARDWARE).save(tmp_path / "sin.safetensors")
    assert plsim_command(monkeypatch, "probe", "--judge", tmp_path) == 1
    assert re.search(
        r"REFUTED +assumed +sin +math.sin\n(.*\n)+ *pattern: row 3", capfd.readouterr().out
    )


def test_a_probe_that_needs_more_devices_is_skipped(monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    with pytest.raises(survey.Skipped, match="needs 2 devices"):
        rehearsed("h100", "litmus-devices")


def test_judging_goes_on_past_a_probe_that_the_chip_lacks(tmp_path, monkeypatch, capfd):
    for name in ("wgmma-bfloat16-into-float32-special", "cos"):
        words = ["--backend", "plsim", "--chip", "h100", "--only", name, "--out", tmp_path]
        assert plsim_command(monkeypatch, "probe", *words) == 0
    assert plsim_command(monkeypatch, "probe", "--judge", tmp_path, "--chip", "b200") == 3
    assert "0 refute them; 1 could not be judged" in capfd.readouterr().err
