"""How strictly launches are compared, and what a mismatch says."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from golden_helpers import HARDWARE, elementwise, nudged, recorded
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import like, ramp

from plsim.golden import Rules, check, compare

X = ramp(16, 128) / 1024
LOOSE = Rules(rtol=0.5)


@pytest.fixture(scope="module")
def exact():
    return recorded(elementwise(lambda x: x * 2), X)


@pytest.fixture(scope="module")
def bounded():
    return recorded(elementwise(jnp.exp), X)


def test_one_bit_fails_a_file_of_plsims_own_at_any_fidelity(exact, bounded):
    for golden in (exact, bounded):
        assert check(nudged(golden, (0, 3, 5))).outcome == "differs"
    assert check(nudged(bounded, (0, 3, 5)), Rules(ulp=1)).outcome == "close"


def test_no_tolerance_loosens_an_exact_claim(exact):
    for changes in ({}, HARDWARE):
        assert check(nudged(exact, (0, 3, 5), **changes), LOOSE).outcome == "differs"


@pytest.mark.parametrize(
    ("ulps", "rules", "outcome"),
    [
        (100, Rules(), "close"),
        (100_000, Rules(), "differs"),
        (100, Rules(ulp=100), "close"),
        (100, Rules(ulp=99), "differs"),
        (100_000, LOOSE, "close"),
    ],
)
def test_hardware_gets_a_tolerance_where_the_claim_is_bounded(ulps, rules, outcome, bounded):
    theirs = nudged(bounded, (0, 3, 5), ulps, **HARDWARE)
    assert check(theirs, rules).outcome == outcome
    assert compare(theirs, bounded, rules).outcome == outcome
    assert compare(theirs, dataclasses.replace(bounded, **HARDWARE), rules).outcome == outcome


def test_hardware_may_compute_another_nan():
    golden = recorded(elementwise(lambda x: x * 0), np.full_like(X, np.inf))
    assert check(nudged(golden, 0, **HARDWARE)).outcome == "close"
    assert check(nudged(golden, 0)).outcome == "differs"


def test_a_mismatch_shows_the_count_the_worst_the_pattern_and_the_first(exact):
    verdict = check(nudged(exact, np.s_[0, 1::2, 126:], 3, **HARDWARE), name="twice")
    assert str(verdict).splitlines()[:5] == [
        "differs: twice: `kernel` on tpu-v5e, plsim against hardware",
        "  compared bit for bit, but for the bits of a NaN, since the fidelity is exact",
        "  output 0, float32[16,128]: 16 of 2048 elements differ, the worst by 3 ulp",
        "    pattern: every 2nd row from 1; the last 2 columns (126 to 127)",
        "    [1, 126]: expected 0.49804696 (0x3eff0003), got 0.49804688 (0x3eff0000)",
    ]
    [difference] = verdict.details["differences"]
    assert (difference["failing"], difference["first"][1]["index"]) == (16, [1, 127])


def test_other_inputs_fail_unless_another_backend_made_them_nearly_so(exact):
    assert "different inputs" in str(compare(exact, nudged(exact, 0, role="inputs")))
    theirs = nudged(nudged(exact, 0, role="inputs"), 0, **HARDWARE)
    assert compare(theirs, exact).outcome == "close"
    assert compare(nudged(theirs, 0, 2**22, role="inputs"), exact).outcome == "differs"


def test_other_shapes_are_a_difference(exact):
    smaller = recorded(elementwise(lambda x: x * 2), X[:8])
    assert "got (float32[8,128]) -> (float32[8,128])" in str(compare(exact, smaller))


def test_a_changed_kernel_fails_even_with_the_same_results(exact):
    added = recorded(elementwise(lambda x: x + x), X)
    assert compare(exact, added).outcome == "changed"
    assert compare(exact, added, Rules(allow_changed_kernel=True)).outcome == "same"
    assert compare(exact, dataclasses.replace(added, versions={"jax": "9"})).outcome == "same"
    assert (
        check(dataclasses.replace(exact, ir=exact.ir.replace("mulf", "addf"))).outcome == "differs"
    )


def test_names_and_lines_are_no_change(exact):
    assert compare(exact, recorded(elementwise(lambda y: y * 2, "renamed"), X)).outcome == "same"


KERNEL = """
def unrelated():
    return 1

def helper(x):
    for _ in "#(":
        x = x + 1
        x = -x
    return x * 2

[halve] = [lambda x: x / 2 for _ in "1"]

def kernel(x, out):
    out[...] = halve(helper(x[...]))
"""


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("x * 2", "x * 3", "changed"),
        ("x * 2", "x * 2 + 1", "changed"),
        ("(x[...]))\n", "(x[...]))\n    out[0] = x[1]\n", "changed"),
        ("    out[...]", "    out[0] = x[1]\n    out[...]", "changed"),
        ("        x = -x", "    x = -x", "changed"),
        ('"#("', '"#(("', "changed"),
        ("x / 2", "x / 2\n + 1", "changed"),
        ("    ", "\t", "same"),
        ("halve(helper", "\\\nhalve(\nhelper", "same"),
        ("return 1", "return 2", "same"),
        ("x * 2\n", "x*2  # twice\r\n\r\n", "same"),
    ],
)
def test_check_notices_that_the_source_was_edited(old, new, outcome, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "kernels.py").write_text(KERNEL)
    exec(compile(KERNEL, path, "exec"), module := {})
    golden = recorded(pl.pallas_call(module["kernel"], like(X)), X)
    path.write_text(KERNEL.replace(old, new))
    assert check(golden).outcome == outcome
    path.unlink()
    assert check(golden).outcome == "same"
    assert "kernels.py was not found" in str(check(golden))


@pytest.mark.parametrize("marker", [".git", "nothing"])
def test_an_edit_is_noticed_from_any_folder_and_after_a_move(marker, tmp_path, monkeypatch):
    (root := tmp_path / "old").joinpath("goldens").mkdir(parents=True)
    (root / marker).touch()
    (path := root / "kernels.py").write_text(KERNEL)
    exec(compile(KERNEL, path, "exec"), module := {})
    recorded(pl.pallas_call(module["kernel"], like(X)), X).save(root / "goldens" / "file")
    path.write_text(KERNEL.replace("x * 2", "x * 3"))
    root = root.rename(tmp_path / "new")
    assert check(root / "goldens" / "file").outcome == "changed"
    (root / "goldens" / "file").rename(tmp_path / "file")
    monkeypatch.chdir(root / "goldens")
    assert check(tmp_path / "file").outcome == "changed"


def test_a_bug_in_a_kernel_from_hardware_is_found():
    def kernel(x, out, never_written):
        out[...] = never_written[...]

    call = pl.pallas_call(kernel, like(X), scratch_shapes=[pltpu.VMEM(X.shape, X.dtype)])
    golden = recorded(call, X, backend="interpreter")
    verdict = check(golden)
    assert (verdict.outcome, verdict.findings[0].kind) == ("bug", "uninitialized")
    assert check(golden, Rules(warn="uninitialized")).passed


def test_another_version_of_jax_hides_no_edit():
    def scaled(factor):
        return recorded(elementwise(lambda x: jnp.exp(x) * factor), X)

    def of_older_jax(golden, **changes):
        return dataclasses.replace(golden, versions={"jax": "0.1"}, **changes)

    before, after = of_older_jax(scaled(2)), scaled(2.0005)
    assert compare(before, after).outcome == "differs"
    assert compare(before, after, Rules(allow_changed_kernel=True)).outcome == "close"

    rewritten = recorded(elementwise(lambda x: jnp.exp(x) + jnp.exp(x)), X)
    assert compare(before, rewritten).outcome == "changed"
    lowered_otherwise = of_older_jax(before, sources=rewritten.sources)
    assert compare(lowered_otherwise, rewritten).outcome == "same"


def test_a_file_keeps_its_max_steps():
    counting = elementwise(lambda x: lax.fori_loop(0, 10, lambda _, y: y + 1, x))
    golden = recorded(counting, X, max_steps=10)
    assert golden.simulate_settings()["max_steps"] == 10
    assert check(golden).passed
    too_few = dataclasses.replace(golden, settings={**golden.settings, "max_steps": 9})
    assert "max_steps=9" in str(check(too_few))


def test_gpu_ir_of_a_later_version_is_refused():
    def copy(x, out):
        out[...] = x[...]

    golden = recorded(lambda x: plgpu.kernel(copy, out_type=like(x))(x), X, chip="h100")
    stated = "plsim.ir_version = 1"
    assert stated in golden.ir
    later = dataclasses.replace(golden, ir=golden.ir.replace(stated, "plsim.ir_version = 2"))
    assert check(later).outcome == "bad-input"
    assert "upgrade plsim" in str(check(later))
    unstated = dataclasses.replace(golden, ir=golden.ir.replace(f"{stated}, ", ""))
    assert unstated.ir != golden.ir
    assert compare(unstated, golden).outcome == "same"
