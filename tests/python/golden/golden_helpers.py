"""Recording in the test's own process, and altering what was recorded."""

import dataclasses
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from kernel_helpers import like

from plsim.commands import cli
from plsim.golden import backends
from plsim.golden.recording import Recording

HARDWARE = {"producer": {"kind": "hardware"}, "fidelity": None}


def recording_of(function, *args, chip="tpu-v5e", backend="plsim", options=None, **settings):
    recording = Recording(**options or {})
    with backends.backend_named(backend, chip, **settings).running(recording):
        jax.jit(function)(*args)
    return recording


def recorded(function, *args, **settings):
    [golden] = recording_of(function, *args, **settings).goldens.values()
    return golden


def elementwise(function, name="kernel", dtype=None):
    def kernel(x, out):
        out[...] = function(x[...])

    return lambda x: pl.pallas_call(kernel, like(x).update(dtype=dtype or x.dtype), name=name)(x)


def nudged(golden, index, ulps=1, role="outputs", **changes):
    """Moves some elements of the first array away from zero."""
    first, *others = getattr(golden, role)
    bits = first.view(f"u{first.itemsize}").copy()
    bits[index] += np.array(ulps, bits.dtype)
    return dataclasses.replace(golden, **{role: [bits.view(first.dtype), *others]}, **changes)


def plsim_command(monkeypatch, *words):
    """For the subcommands that run no script. Returns the exit code."""
    monkeypatch.setattr(sys, "argv", ["plsim", *map(str, words)])
    return cli.main()
