"""What the tests in a checkout of JAX need, apart from a chip."""

from __future__ import annotations

import importlib
from pathlib import Path


def prepare_jaxs_own_tests(checkout: Path) -> None:
    """Does nothing for the checkout of another project."""
    if not (checkout / "jax" / "_src").is_dir():
        return
    for name in ("jax._src", "jax._src.pallas"):  # wheels leave out the tests' helpers
        importlib.import_module(name).__path__.append(str(checkout.joinpath(*name.split("."))))
    # Some tests skip under pytest because it captures what kernels print. Here it does not.
    vars(importlib.import_module("jax._src.test_util"))["is_running_under_pytest"] = lambda: False
