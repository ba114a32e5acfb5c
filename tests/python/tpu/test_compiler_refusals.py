"""What docs/tpu-compiler.md says that the compiler refuses, each beside a form that it takes."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import plsim

pytestmark = pytest.mark.filterwarnings("ignore::plsim.KernelWarning")

BF16, F32 = jnp.bfloat16, jnp.float32
SCALARS, HBM = pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pl.ANY)


def of_value(function, shape, dtype=F32):
    def kernel(x, out):
        out[...] = function(x[...])

    x = np.ones(shape, dtype)
    return lambda: pl.pallas_call(kernel, jax.eval_shape(function, x))(x)


def load(index, result, dtype=F32):
    """From 32 rows of 256, at an `index` made of a zero that only the run knows."""

    def kernel(zero, x, out):
        out[...] = x[index(zero[0])]

    call = pl.pallas_call(
        kernel, jax.ShapeDtypeStruct(result, dtype), in_specs=[SCALARS, pl.BlockSpec()]
    )
    return lambda: call(np.int32([0]), np.ones((32, 256), dtype))


def copy(index, result, dtype=F32):
    def kernel(zero, x, out):
        pltpu.sync_copy(x.at[index(zero[0])], out)

    call = pl.pallas_call(kernel, jax.ShapeDtypeStruct(result, dtype), in_specs=[SCALARS, HBM])
    return lambda: call(np.int32([0]), np.ones((32, 256), dtype))


def columns(start):
    return load(lambda i: (slice(None), pl.ds(start(i), 128)), (32, 128))


def rows(start, count=8, dtype=F32):
    return copy(lambda i: pl.ds(start(i), count), (count, 256), dtype)


def blocks(height):
    def kernel(x, out):
        out[...] = x[...]

    x, block = np.ones((32, 128), BF16), pl.BlockSpec((height, 128), lambda i: (i, 0))
    return lambda: pl.pallas_call(
        kernel, x, grid=(32 // height,), in_specs=[block], out_specs=block
    )(x)


def scalar_sum(dtype):
    def kernel(x, out):
        out[0] = x[0] + x[0]

    x = np.ones(1, dtype)
    return lambda: pl.pallas_call(kernel, x, in_specs=[SCALARS], out_specs=SCALARS)(x)


def gather(width):
    def take(x):
        return jnp.take_along_axis(x, jnp.zeros(x.shape, jnp.int32), 1, mode="promise_in_bounds")

    return of_value(take, (8, width))


def product(dtype):
    return of_value(
        lambda x: jnp.dot(x, x, precision="highest", preferred_element_type=F32), (128, 128), dtype
    )


def findings(chip, launch, **settings):
    with plsim.simulate(chip, **settings) as sim:
        launch()
    return sim.findings


RULES = {
    "nothing proves that its first column": (
        "v5e",
        columns(lambda i: i),
        columns(lambda i: 128 * i),
    ),
    "nothing proves that its first row": ("v6e", rows(lambda i: i), rows(lambda i: 8 * i)),
    "starts at row 3": ("v6e", rows(lambda i: 3, 16, BF16), rows(lambda i: 16, 16, BF16)),
    "5 rows are not whole tiles": ("v6e", rows(lambda i: 0, 5), rows(lambda i: 0, 8)),
    "blocks have 8 rows": ("7x", blocks(8), blocks(16)),
    "a strided access": (
        "v5e",
        load(lambda i: (pl.ds(0, 8, 2), slice(None)), (8, 256)),
        load(lambda i: (pl.ds(0, 8), slice(None)), (8, 256)),
    ),
    "gives a mask a trailing axis": (
        "v6e",
        of_value(lambda x: jnp.where((jnp.arange(8) < 3)[:, None], x, 0), (8, 128)),
        of_value(lambda x: jnp.where(jnp.arange(8)[:, None] < 3, x, 0), (8, 128)),
    ),
    "float16": (
        "v6e",
        of_value(jnp.negative, (16, 128), jnp.float16),
        of_value(jnp.negative, (16, 128), BF16),
    ),
    "scalar arithmetic": ("v6e", scalar_sum(jnp.int16), scalar_sum(jnp.int32)),
    "fewer than 16 bits": (
        "v6e",
        of_value(lambda x: x + x, (32, 128), jnp.int8),
        of_value(lambda x: x + x, (32, 128), jnp.int16),
    ),
    "longer than one register": ("v6e", gather(256), gather(128)),
}


@pytest.mark.parametrize("words", RULES)
def test_a_refusal_is_a_warning_with_its_source_and_fix(words):
    chip, refused, accepted = RULES[words]
    finding = findings(chip, refused)[0]
    assert finding.severity == "warning" and words in finding.message
    assert "this one is from" in finding.text and "help:" in finding.text
    assert not findings(chip, accepted)


@pytest.mark.parametrize(
    "start",
    [
        lambda i: pl.multiple_of(i, 128),
        lambda i: i * 64 * 2 + 128,
        lambda i: i // 128 * 128,
        lambda i: jnp.where(i > 0, 128, 0),
        lambda i: jnp.minimum(256 * i, 128),
    ],
)
def test_what_proves_a_start(start):
    assert not findings("v5e", columns(start))


def test_the_highest_precision_for_bfloat16_is_refused_where_jax_passes_it_on():
    with plsim.simulate("v5e") as sim:
        product(BF16)()
    is_passed_on = "contract_precision<fp32>" in sim.launches[0].ir
    assert len(sim.findings) == is_passed_on
    assert not findings("v5e", product(F32))


def test_a_rule_holds_only_for_its_generations():
    unsigned = of_value(lambda x: lax.max(x, x + 1), (8, 128), jnp.uint32)
    assert [each.kind for each in findings("v4", unsigned)] == ["compiler-refusal"]
    assert not findings("v5e", unsigned)


@pytest.mark.parametrize("words", ["float16", "starts at row 3"])
def test_an_option_makes_refusals_errors(words):
    chip, refused, _ = RULES[words]
    with pytest.raises(plsim.KernelError, match=words):
        findings(chip, refused, refusals="error")


def test_the_option_takes_two_values():
    with pytest.raises(ValueError, match="refusals"):
        findings("v5e", blocks(16), refusals="fatal")


@pytest.mark.parametrize("is_refused", [False, True])
def test_plsim_ir_lints_without_running(is_refused, tmp_path):
    with plsim.simulate("v5e") as sim:
        columns(lambda i: i if is_refused else 128 * i)()
    kernel = tmp_path / "kernel.mlir"
    kernel.write_text(sim.launches[0].ir)
    command = [Path(sys.executable).with_name("plsim-ir"), "lint", "--chip", "v5e", kernel]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "multiple_of" in result.stdout) == (is_refused, is_refused)
