"""Stands in for the compiled part in a plain copy of the package; Python prefers the real one."""

from typing import NoReturn

is_compiled = False


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    raise ValueError(
        "this copy of plsim has no compiled part for this Python: it can record on hardware, "
        "but simulating and comparing need an installed plsim"
    )
