"""`plsim diff`, down to the op where two runs part."""

import pytest
from command import plsim_command

SCRIPT = """\
import jax.numpy as jnp, numpy as np
from jax.experimental import pallas as pl
def kernel(x_ref, out_ref):
    part = x_ref[0:8]
    scaled = part * 0.3
    out_ref[...] = jnp.where(part > 900, scaled + 1, 0)
x = np.arange(16 * 128, dtype=np.float32).reshape(16, 128)
pl.pallas_call(kernel, x[:8])(x)
"""
CHANGES = {
    "constant": ("0.3", "0.4", 5, "another constant"),
    "op": ("scaled + 1", "scaled - 1", 6, "in different ways"),
    "cast": (
        "* 0.3",
        "* 0.3\n    scaled = scaled.astype('bfloat16').astype('float32')",
        6,
        "in different ways",
    ),
    "index": ("0:8", "8:16", 4, "from different places"),
    "mask": ("> 900", "> 800", 6, "another constant"),
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.py").write_text(SCRIPT)
    return lambda *arguments: plsim_command(monkeypatch, capsys, *arguments)


@pytest.mark.parametrize("change", CHANGES)
def test_two_versions(change, command, tmp_path):
    before, after, line, cause = CHANGES[change]
    (tmp_path / "new.py").write_text(SCRIPT.replace(before, after))
    code, printed = command("diff", "--chip", "v5e", "old.py", "new.py")
    assert code == 1
    assert cause in printed
    assert f"new.py: new.py:{line}," in printed


def test_a_change_that_reaches_no_output_is_none(command, tmp_path):
    (tmp_path / "new.py").write_text(SCRIPT.replace("part * 0.3", "jnp.maximum(part, 900) * 0.3"))
    assert command("diff", "--chip", "v5e", "old.py", "new.py")[0] == 0
    assert command("diff", "--chip", "v5e", "--against", "seed=1", "old.py")[0] == 0


def test_two_recordings_of_one_path_each_quote_their_own_source(command, tmp_path):
    command("record", "--chip", "v5e", "--out", "before", "old.py")
    (tmp_path / "old.py").write_text(SCRIPT.replace("> 900", "> 959"))
    command("record", "--chip", "v5e", "--out", "after", "old.py")
    code, printed = command("diff", "before", "after")
    assert code == 1
    assert printed.index("part > 900") < printed.rindex("part > 959")
    assert f"     7 ..+{'#' * 29}{'.' * 32}\n" in printed


def test_two_chips(command, tmp_path):
    (tmp_path / "product.py").write_text("""\
import numpy as np
from jax.experimental import pallas as pl
def kernel(a_ref, b_ref, out_ref):
    product = a_ref[...] @ b_ref[...]
    out_ref[...] = product * 2
a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
pl.pallas_call(kernel, a)(a, b)
""")
    code, printed = command("diff", "--chip", "v5e", "--against", "v6e", "product.py")
    assert code == 1
    assert "two results for the same operands" in printed
    assert printed.count("product.py:4,") == 2


def test_two_seeds(command, tmp_path):
    (tmp_path / "reads.py").write_text("""\
import jax, numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
def kernel(out_ref):
    arrived = pl.get_global(plgpu.SemaphoreType.REGULAR)
    pl.semaphore_signal(arrived)
    count = pl.semaphore_read(arrived)
    out_ref[jax.lax.axis_index("block")] = count * 2
plgpu.kernel(kernel, out_type=np.zeros(8, np.int32), grid=(8,), grid_names=("block",))()
""")
    code, printed = command("diff", "--chip", "h100", "--against", "seed=1", "reads.py")
    assert code == 1
    assert "seed 1: reads.py:7," in printed


def test_each_script_gets_its_own_modules(command, tmp_path):
    for folder, factor in (("before", "0.3"), ("after", "0.4")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "own_kernel.py").write_text(SCRIPT.replace("0.3", factor))
        (tmp_path / folder / "main.py").write_text("import own_kernel")
    code, printed = command("diff", "--chip", "v5e", "before/main.py", "after/main.py")
    assert (code, printed.count("own_kernel.py:5,")) == (1, 2)


def test_a_script_that_fails_is_no_difference(command, tmp_path):
    (tmp_path / "new.py").write_text("raise KeyError")
    code, printed = command("diff", "--chip", "v5e", "old.py", "new.py")
    assert (code, "new.py failed" in printed) == (2, True)


def test_swapped_operands_do_not_hide_an_added_op(command, tmp_path):
    (tmp_path / "new.py").write_text(SCRIPT.replace("scaled + 1", "(1 + scaled) + 2"))
    printed = command("diff", "--chip", "v5e", "old.py", "new.py")[1]
    assert "in different ways" in printed
    assert "new.py: new.py:6," in printed
