"""The fuzzer: short campaigns, and a planted fault."""

import dataclasses
import re

import jax.numpy as jnp
import numpy as np
import pytest
from golden_helpers import plsim_command

import plsim
from plsim._jax.tpu import TpuFrontEnd
from plsim.commands import flags
from plsim.fuzzing import campaign, oracle


@pytest.mark.parametrize(
    ("chip", "against", "count"),
    [("tpu-v5e", "numpy", 25), ("h100", "numpy", 15), ("tpu-v6e", "interpreter", 2)],
)
def test_a_short_campaign_agrees(chip, against, count):
    tally = campaign(chip, count=count, against=against)
    assert (tally.agreed, tally.skipped) == (count, 0)


def test_the_oracle_packs_the_lowest_row_into_the_lowest_bits():
    rows = np.arange(1, 9).reshape(8, 1).astype(jnp.uint4)
    assert oracle.repack(rows, jnp.uint16).tolist() == [[0x4321], [0x8765]]
    assert oracle.repack(np.uint32([[0x87654321]]), jnp.uint4).tolist() == rows.tolist()


def test_a_store_that_ignores_its_stride_is_found_and_shrunk(tmp_path, monkeypatch):
    def faulty(front_end):
        kernel = honest(front_end)
        ir = re.sub(r'("tpu.strided_store".*array<i32: (1, )?)[23]', r"\g<1>1", kernel.ir)
        return dataclasses.replace(kernel, ir=ir)

    honest = TpuFrontEnd.kernel
    with monkeypatch.context() as patches:
        patches.setattr(TpuFrontEnd, "kernel", faulty)
        patches.setattr(flags, "use_cpu_devices", lambda count: None)  # JAX has started
        assert plsim_command(patches, "fuzz", "--chip", "v5e", "--out", tmp_path) == 1
        source = (tmp_path / "disagreement_0.py").read_text()
        with pytest.raises(AssertionError, match="differs from NumPy"), plsim.simulate("v5e"):
            exec(source, {"__name__": "__main__"})
    body = source.partition("def kernel")[2].partition("\n\n")[0].splitlines()[1:]
    *preparation, store = body
    assert (len(preparation), "DEVICES = 1" in source) == (3, True)
    assert re.fullmatch(r" +b\[0, pl.ds\(0, \d+, 2\), :\] = a\[.*\]", store)
    with plsim.simulate("v5e"):
        exec(source, {"__name__": "__main__"})
