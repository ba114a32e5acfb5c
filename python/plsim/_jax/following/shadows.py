"""What stands for an array's undefined elements and its past, and the equations that move it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from plsim._jax.ffi_call import LAUNCH_EFFECT
from plsim._jax.following.commands import blank_p, command_p, mask_type, retyped_p
from plsim._jax.following.equations import closed, opened
from plsim._jax.private import core, shard_map

NO_SLOT = -1


@dataclasses.dataclass(frozen=True)
class Placement:
    """How an array outside shard_map is split among devices, which each have their own slots."""

    template: Any = dataclasses.field(compare=False)  # an equation of shard_map
    mesh: Any
    spec: Any

    @classmethod
    def like(cls, template: Any, spec: Any) -> Placement:
        return cls(template, template.params["mesh"], spec)

    def with_spec(self, *axes: Any) -> Placement:
        return dataclasses.replace(self, spec=jax.sharding.PartitionSpec(*axes))

    def typed(self, aval: Any) -> Any:
        """As shard_map wants an operand, and gives a result, where the mesh has explicit axes."""
        explicit = self.mesh.explicit_axes
        if not explicit:
            return aval
        axes = (tuple(x for x in jax.tree.leaves(each) if x in explicit) for each in self.spec)
        spec = jax.sharding.PartitionSpec(*axes)
        return aval.update(sharding=jax.sharding.NamedSharding(self.mesh.abstract_mesh, spec))

    def shard_of(self, aval: Any) -> Any:
        manual = frozenset(self.mesh.axis_names)
        return shard_map._shard_shaped_array(self.mesh, manual, False, self.spec, self.typed(aval))


@dataclasses.dataclass(frozen=True)
class Slot:
    """The engine keeps it, under this number."""

    number: int
    placement: Placement | None = None


@dataclasses.dataclass(frozen=True)
class Mask:
    """An array of the program itself, which JAX's own ops can move."""

    variable: Any


@dataclasses.dataclass(frozen=True)
class Empty:
    """All of the array is from one call of lax.empty."""

    frame: Any


Shadow = Slot | Mask | Empty | None  # None: all of it is defined, and it has no past


def size_of(aval: Any, placement: Placement | None) -> int:
    return int(core.physical_aval(placement.shard_of(aval) if placement else aval).size)


def index_literal(value: int) -> Any:
    return core.Literal(np.int32(value), core.ShapedArray((), np.int32))


def with_equations(jaxpr: Any, equations: list[Any], results: Sequence[Any]) -> Any:
    effects = {LAUNCH_EFFECT for each in equations if LAUNCH_EFFECT in each.effects}
    body = opened(jaxpr).replace(
        eqns=equations,
        outvars=list(results),
        effects={*jaxpr.effects, *effects},
        debug_info=opened(jaxpr).debug_info,
    )
    return body if opened(jaxpr) is jaxpr else closed(body, jaxpr.consts)


class Writer:
    """Collects the equations of one jaxpr."""

    def __init__(self, everywhere: Placement | None, numbers: Iterator[int] | None = None) -> None:
        # Outside shard_map in a program of several devices: the placement of a replicated array.
        self.everywhere = everywhere
        self.equations: list[Any] = []
        self.like: Any = None  # the equation whose context and source new ones get
        self._numbers = numbers or itertools.count()

    def nested(self, everywhere: Placement | None) -> Writer:
        writer = Writer(everywhere, self._numbers)
        writer.like = self.like
        return writer

    def new_slot(self, placement: Placement | None = None) -> Slot:
        return Slot(next(self._numbers), placement or self.everywhere)

    def add(self, primitive: Any, operands: Sequence[Any], aval: Any, /, **params: Any) -> Any:
        result = core.Var(aval)
        self.equations.append(self._equation(primitive, operands, [result], params, frozenset()))
        return result

    def _equation(
        self, primitive: Any, operands: Any, results: Any, params: Any, effects: Any
    ) -> Any:
        like = self.like
        return core.new_jaxpr_eqn(
            list(operands), results, primitive, params, effects, like.source_info, like.ctx
        )

    def command(
        self,
        verb: str,
        numbers: Sequence[int],
        operands: Sequence[Any] = (),
        *,
        placement: Placement | None = None,
        frame: Any = None,
        result: Any = None,
    ) -> Any:
        """`result` is the type of the mask that it returns, if it returns one."""
        placement = placement or self.everywhere
        effects = frozenset({LAUNCH_EFFECT})

        def equation(operands: Sequence[Any], aval: Any) -> Any:
            params = {
                "verb": verb,
                "numbers": tuple(map(int, numbers)),
                "frame": frame,
                "aval": aval,
            }
            results = [] if aval is None else [core.Var(aval)]
            return self._equation(command_p, operands, results, params, effects)

        if placement is None:
            made = equation(operands, result)
        else:
            # XLA gives a shard_map with no operand control edges, which can form a cycle.
            source = placement if operands else placement.with_spec()
            operands = [self._retyped(x, source.typed(x.aval)) for x in operands]
            operands = operands or [index_literal(0)]
            shards = [core.Var(source.shard_of(each.aval)) for each in operands]
            inner = equation(shards, result and placement.shard_of(result))
            inner = inner.replace(ctx=placement.template.params["jaxpr"].eqns[0].ctx)
            debug_info = placement.template.params["jaxpr"].debug_info.with_unknown_names()
            params = {
                **placement.template.params,
                "jaxpr": core.Jaxpr((), shards, inner.outvars, [inner], effects, debug_info),
                "in_specs": (source.spec,),
                "out_specs": (placement.spec,) * len(inner.outvars),
                "check_vma": False,
            }
            results = [core.Var(placement.typed(result)) for _ in inner.outvars]
            made = self._equation(placement.template.primitive, operands, results, params, effects)
        self.equations.append(made)
        return self._retyped(made.outvars[0], result) if made.outvars else None

    def _retyped(self, atom: Any, aval: Any) -> Any:
        return atom if atom.aval == aval else self.add(retyped_p, [atom], aval, aval=aval)

    def as_mask(self, shadow: Shadow, aval: Any) -> Any:
        if isinstance(shadow, Mask):
            return shadow.variable
        if shadow is None:
            return self.add(blank_p, [], mask_type(aval), aval=mask_type(aval))
        slot = shadow if isinstance(shadow, Slot) else self.as_slot(shadow, aval)
        return self.command("mask", [slot.number], placement=slot.placement, result=mask_type(aval))

    def as_slot(self, shadow: Shadow, aval: Any, placement: Placement | None = None) -> Slot:
        """In that placement, if one is given."""
        if isinstance(shadow, Slot) and placement in (None, shadow.placement):
            return shadow
        slot = self.new_slot(placement)
        if isinstance(shadow, Empty):
            size = size_of(aval, slot.placement)
            self.command("empty", [slot.number, size], frame=shadow.frame)
        elif shadow is None or not hasattr(aval.dtype, "kind"):  # a key or a semaphore has no mask
            self.command("move", [NO_SLOT, slot.number])
        else:
            mask = self.as_mask(shadow, aval)
            self.command("unmask", [slot.number], [mask], placement=slot.placement)
        return slot

    def move(self, moves: Sequence[tuple[Shadow, Any, Slot]]) -> None:
        """Each has a shadow, its array's type and the slot that gets it. All happen at once."""
        numbers = []
        for shadow, aval, target in moves:
            source = self.as_slot(shadow, aval, target.placement).number if shadow else NO_SLOT
            numbers += [source, target.number] * (source != target.number)
        if numbers:
            self.command("move", numbers)
