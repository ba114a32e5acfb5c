"""The topics, which stand in the TOML files beside this one, as text and as scripts."""

from __future__ import annotations

import dataclasses
import functools
import re
import textwrap
import tomllib
from collections.abc import Sequence
from importlib import resources

from plsim import _core

SECTIONS = {
    "findings": "Kinds of finding",
    "tpu_refusals": "What JAX refuses for a TPU",
    "gpu_refusals": "What JAX refuses for a GPU",
    "ops": "Ops",
}
_WIDTH = 88

_PRELUDE = """\
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import {dialect}

import plsim

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
x = np.arange(8 * 128, dtype=np.float32).reshape(8, 128)
TILE = jax.ShapeDtypeStruct(x.shape, x.dtype)
"""
_DIALECTS = {True: "tpu as pltpu", False: "mosaic_gpu as plgpu"}
_ON_TWO_DEVICES = """

def on_two_devices(function):
    mesh = jax.sharding.Mesh(jax.devices()[:2], ["i"])
    split = jax.P("i")
    on_each = jax.shard_map(function, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jax.jit(on_each)(np.concatenate([x, 10 * x])).reshape(2, -1, 128)
"""
_WRONG = """

def wrong():
{code}
    return out


try:
    with plsim.simulate({arguments}):
        wrong()
except Exception as error:
    print(f"wrong: {{type(error).__name__}}: {{error}}")
"""
_RIGHT = """

def right():
{code}
    return out


with plsim.simulate({arguments}):
    np.testing.assert_array_equal(right(), {expected})
print("right: it gives the intended values")
"""


@dataclasses.dataclass(frozen=True)
class Example:
    """`code` is a diff that sets `out`: it is wrong with the - lines, and right with the + ones."""

    chip: str
    code: str
    expected: str
    caption: str = ""
    schedules: int = 1
    refusals: str = ""
    debug_nans: bool = False

    @property
    def has_wrong_form(self) -> bool:
        return any(line.startswith(("-", "+")) for line in self.code.splitlines())

    def script(self) -> str:
        def without(mark: str) -> str:
            lines = [line[2:] for line in self.code.splitlines() if not line.startswith(mark)]
            return textwrap.indent("\n".join(lines), "    ")

        arguments = f'"{self.chip}"' + f", schedules={self.schedules}" * (self.schedules > 1)
        arguments += f', refusals="{self.refusals}"' * bool(self.refusals)
        arguments += ", debug_nans=True" * self.debug_nans
        wrong = _WRONG.format(code=without("+"), arguments=arguments) * self.has_wrong_form
        return wrong + _RIGHT.format(code=without("-"), arguments=arguments, expected=self.expected)


@dataclasses.dataclass(frozen=True)
class Topic:
    name: str
    section: str
    title: str
    text: str
    examples: Sequence[Example]
    messages: Sequence[str] = ()  # parts of JAX's errors
    functions: Sequence[str] = ()  # of Pallas, without their module
    ops: str = ""  # of the kernel IR, as a regular expression

    def __str__(self) -> str:
        parts = [f"{self.name}: {self.title}", *_paragraphs(self.text)]
        for example in self.examples:
            marks = "; - is wrong, and + is right" if example.has_wrong_form else ""
            parts += _paragraphs(example.caption)
            parts += [f"On {example.chip}, where x is a float32 TILE of (8, 128){marks}:"]
            parts += [textwrap.indent(example.code.rstrip(), "  ")]
        run = f"plsim explain --script {self.name} > example.py && python example.py"
        return "\n\n".join([*parts, f"To run it: {run}"])

    def script(self) -> str:
        """It prints what is wrong with each example, and checks the values of the right form."""
        dialects = sorted({_DIALECTS[each.chip.startswith("tpu")] for each in self.examples})
        body = "".join(example.script() for example in self.examples)
        dialects += ["tpu_sc as plsc"] * ("plsc." in body)
        helper = _ON_TWO_DEVICES if "on_two_devices" in body else ""
        prelude = _PRELUDE.format(dialect=", ".join(dialects))
        return f'"""{self.name}: {self.title}"""\n\n{prelude}{helper}{body}'


def _paragraphs(text: str) -> list[str]:
    return [
        textwrap.fill(each, _WIDTH, break_on_hyphens=False)
        for each in text.strip().split("\n\n")
        if each
    ]


def _ops_of(topic: str) -> str:
    return "|".join(re.escape(op) for op in _core.op_names() if _core.op_topic(op) == topic)


@functools.cache
def all_topics() -> list[Topic]:
    topics = []
    for section in SECTIONS:
        content = (resources.files(__package__) / f"{section}.toml").read_text(encoding="utf-8")
        for name, fields in tomllib.loads(content).items():
            examples = [Example(**each) for each in fields.pop("example")]
            topics.append(Topic(name, section, examples=examples, ops=_ops_of(name), **fields))
    return topics
