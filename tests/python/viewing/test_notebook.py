"""`%plsim`, in a real Jupyter kernel."""

import pytest
from jupyter_client.manager import start_new_kernel

DEFINITIONS = """\
import jax, numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
x = np.ones((8, 128), np.float32)
def good(x_ref, out_ref):
    out_ref[...] = x_ref[...] * 2
def bad(x_ref, out_ref, spare):
    out_ref[...] = x_ref[...] + spare[...]
"""
BAD_CALL = "pl.pallas_call(bad, x, scratch_shapes=[pltpu.VMEM(x.shape, x.dtype)])(x)"


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """Runs a cell, and gives its reply and what it has shown."""
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager, client = start_new_kernel(cwd=str(tmp_path), startup_timeout=240)

    def run(code):
        shown = []
        reply = client.execute_interactive(
            code, timeout=240, stop_on_error=False, output_hook=lambda x: shown.append(x)
        )
        kinds = ("stream", "error", "execute_result")
        return reply["content"], [x["content"] for x in shown if x["msg_type"] in kinds]

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def value(result):
    reply, shown = result
    assert reply["status"] == "ok", reply
    return shown[-1]["data"]


def test_a_notebook(cell):
    assert cell("%load_ext plsim\n%plsim TPU v5 lite --devices 2 --trace")[0]["status"] == "ok"
    cell(DEFINITIONS)
    assert value(cell("jax.devices()[1].device_kind"))["text/plain"] == "'TPU v5 lite'"
    assert value(cell("float(pl.pallas_call(good, x)(x).sum())"))["text/plain"] == "2048.0"

    reply, shown = cell(f"{BAD_CALL}\nprint('not reached')")
    assert reply["ename"] == "KernelError"
    assert "8 | out_ref[...] = x_ref[...] + spare[...]" in reply["evalue"]
    assert [each.get("ename") for each in shown] == ["KernelError"]
    assert "<iframe" in value(cell("sim = %plsim\nsim.report()"))["text/html"]

    assert "unknown chip" in cell("%plsim v99")[0]["evalue"]
    assert value(cell("float(pl.pallas_call(good, x)(x).sum())"))["text/plain"] == "2048.0"
    assert value(cell("%plsim off\njax.default_backend()"))["text/plain"] == "'cpu'"
