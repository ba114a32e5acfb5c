"""`plsim-ir` on IR from JAX and files from NumPy. tests/tools has its other tests."""

import json
import re
import sysconfig
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernel_helpers import assert_same_bits, like, ramp, sharded
from processes import AWKWARD_FOLDER, run

import plsim

PROGRAM = Path(sysconfig.get_path("scripts"), "plsim-ir")
DOCS = Path(__file__).parents[2] / "docs"


def dump(path, chip, function, *args):
    with plsim.simulate(chip) as sim:
        result = np.asarray(jax.jit(function)(*args))
    path.write_text(sim.launches[0].ir)
    return result, json.loads(sim._machine.report(0))["launches"][0]


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, jnp.float8_e5m2, np.uint16, jnp.int4])
def test_it_gives_what_simulate_gives(dtype, tmp_path):
    def kernel(x, y, out):
        out[:32] = y[...]
        out[32:] = x[...]

    folder = tmp_path / AWKWARD_FOLDER
    folder.mkdir()
    x, y = (ramp(2, 32, 128) % 13 - 6).astype(np.int32).astype(dtype)
    call = pl.pallas_call(kernel, jax.ShapeDtypeStruct((64, 128), dtype))
    expected, record = dump(folder / "k.mlir", "tpu-v6e", call, x, y)
    np.save(folder / "x.npy", x)
    np.save(folder / "y é.npy", np.asfortranarray(y))

    arguments = ["k.mlir", "--input", "x.npy", "y é.npy", "--output", folder / "out.npy"]
    result = run(PROGRAM, "run", "--chip", "v6e", *arguments, "--json", "-", cwd=folder)
    assert result.returncode == 0, result.stderr
    assert_same_bits(np.load(folder / "out.npy").view(dtype), expected)
    assert json.loads(result.stdout) == {
        "version": 1,
        "chip": "tpu-v6e",
        "exit_code": 0,
        "launches": [record | {"digest": ""}],
    }


def test_devices_that_communicate_lie_along_the_first_axis(tmp_path):
    def kernel(x, out, sent, received):
        right = (jax.lax.axis_index("x") + 1) % 4
        pltpu.async_remote_copy(x, out, sent, received, device_id=(right,)).wait()

    x = ramp(4, 8, 128)
    call = pl.pallas_call(kernel, like(x[0]), scratch_shapes=[pltpu.SemaphoreType.DMA] * 2)
    dump(tmp_path / "k.mlir", "tpu-v5e", sharded(4, call), x.reshape(32, 128))
    np.save(tmp_path / "x.npy", x)
    arguments = ["k.mlir", "--input", "x.npy", "--output", "out.npy"]
    result = run(PROGRAM, "run", "--chip", "v5e", *arguments, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert_same_bits(np.load(tmp_path / "out.npy"), np.roll(x, 1, axis=0))


def test_the_example_in_the_docs_runs(tmp_path):
    [text] = re.findall(r"```mlir\n(.*?)```", (DOCS / "kernel-ir.md").read_text(), re.DOTALL)
    (tmp_path / "double.mlir").write_text(text)
    np.save(tmp_path / "x.npy", ramp(8, 128))
    arguments = ["double.mlir", "--input", "x.npy", "--output", "y.npy"]
    result = run(PROGRAM, "run", "--chip", "tpu-v5e", *arguments, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert_same_bits(np.load(tmp_path / "y.npy"), 2 * ramp(8, 128))
