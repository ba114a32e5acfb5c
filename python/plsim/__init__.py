"""A CPU simulator for JAX Pallas kernels.

with plsim.simulate("tpu-v5e") as sim:
    out = jax.jit(attention)(q, k, v)
"""

import importlib
from typing import TYPE_CHECKING, Any

from plsim import _moved
from plsim.errors import InternalError, KernelError, KernelWarning, Unsupported
from plsim.lines import LineCounters
from plsim.results import Counters, Fidelity, FidelityNote, Finding, Launch, Location
from plsim.simulation import Simulation, simulate

if TYPE_CHECKING:
    from plsim import golden, numerics
    from plsim.golden.differential import differential

__all__ = [
    "Counters",
    "Fidelity",
    "FidelityNote",
    "Finding",
    "InternalError",
    "KernelError",
    "KernelWarning",
    "Launch",
    "LineCounters",
    "Location",
    "Simulation",
    "Unsupported",
    "differential",
    "golden",
    "numerics",
    "simulate",
]


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext plsim`."""
    importlib.import_module("plsim.notebook").install(shell)


def __getattr__(name: str) -> Any:
    """What needs NumPy is imported on first use, so that the plugin starts quickly."""
    if name == "differential":
        return importlib.import_module("plsim.golden.differential").differential
    if name in ("golden", "numerics") or f"plsim.{name}" in _moved.NEW_PATHS:
        return importlib.import_module(f"plsim.{name}")
    raise AttributeError(f"module 'plsim' has no attribute {name!r}")
