"""Has JAX lower `pl.debug_check` unless the program says `pl.enable_debug_checks(False)`."""

from __future__ import annotations

from contextlib import ExitStack

from plsim._jax.patching import set_attribute
from plsim._jax.private import config, pallas_core

_SETTING = config.jax_pallas_enable_debug_checks


def turn_on(patches: ExitStack) -> None:
    def are_enabled() -> bool:
        return _SETTING.get_local() is not False

    set_attribute(patches, pallas_core, "debug_checks_enabled", are_enabled)


def are_asked_for() -> bool:
    """Whether the chip would check them too."""
    return bool(_SETTING.value)
