"""Works out, from a program's results back to its arguments, what becomes of each array."""

from __future__ import annotations

import collections
import enum
from collections.abc import Mapping, Sequence
from typing import Any

from plsim._jax.following import equations
from plsim._jax.following.equations import Loop, Sort, body_of, opened
from plsim._jax.private import core, discharge, mesh_lib


class Fate(enum.Flag):
    DEAD = 0
    LIVE = enum.auto()  # XLA computes it
    SOME_USED = enum.auto()  # which of its elements are used, only the run can tell
    ALL_USED = enum.auto()
    LAUNCHED = enum.auto()  # some of it may reach a launch


USED = Fate.LIVE | Fate.ALL_USED


def needs_following(fate: Fate) -> bool:
    return Fate.LAUNCHED in fate or (Fate.SOME_USED in fate and Fate.ALL_USED not in fate)


def _in_part(fate: Fate) -> Fate:
    return fate & ~Fate.ALL_USED | Fate.SOME_USED if Fate.ALL_USED in fate else fate


def _either(*fates: Fate) -> Fate:
    """Of an array that has one of these."""
    combined = _together(fates)
    return combined if all(Fate.ALL_USED in fate for fate in fates) else _in_part(combined)


def _together(fates: Sequence[Fate]) -> Fate:
    combined = Fate.DEAD
    for fate in fates:
        combined |= fate
    return combined


class Fates:
    def __init__(self, is_tpu: bool) -> None:
        self._is_tpu = is_tpu
        self._known: dict[object, Mapping[Any, Fate]] = {}
        self._discharged: dict[Any, Any] = {}

    def within(self, jaxpr: Any, results: Sequence[Fate]) -> Mapping[Any, Fate]:
        """Of each variable of `jaxpr`, given those of its results."""
        key = (jaxpr, tuple(results))
        if key not in self._known:
            fates = collections.defaultdict[Any, Fate](lambda: Fate.DEAD)

            def add(atoms: Sequence[Any], theirs: Sequence[Fate]) -> None:
                for atom, fate in zip(atoms, theirs, strict=True):
                    if isinstance(atom, core.Var):
                        fates[atom] |= fate

            add(opened(jaxpr).outvars, results)
            for equation in reversed(opened(jaxpr).eqns):
                add(equation.invars, self._operands(equation, [fates[x] for x in equation.outvars]))
            self._known[key] = fates
        return self._known[key]

    def is_dropped(self, launch: Any, results: Sequence[Fate]) -> bool:
        return self._is_tpu and not any(results) and equations.is_removable(launch)

    def discharged(self, run_state: Any) -> Any:
        """Its body with values in place of refs, as JAX is about to make it."""
        body = run_state.params["jaxpr"]
        if body not in self._discharged:
            with run_state.ctx.manager:
                mesh = mesh_lib.get_abstract_mesh()
                with core.extend_axis_env_nd([(x, mesh.shape[x]) for x in mesh.manual_axes]):
                    self._discharged[body] = discharge.discharge_state(equations.closed(body))
        return self._discharged[body]

    def of_body_results(self, loop: Any, results: Sequence[Fate]) -> list[Fate]:
        """What a step carries goes to the next one, or out of the loop."""
        shape = Loop.of(loop)
        tested = self._tested(loop)[shape.first :]
        carried = [
            after | test for after, test in zip(results[: shape.carried], tested, strict=True)
        ]
        while True:
            ends = [*carried, *results[shape.carried :]]
            starts = self._arguments(body_of(loop), ends)[shape.fixed :]
            again = [
                _either(before, start) | test
                for before, start, test in zip(carried, starts, tested, strict=False)
            ]
            if again == carried:
                return ends
            carried = again

    def _tested(self, loop: Any) -> list[Fate]:
        """For the condition's own operands, and then for those that are carried."""
        if "cond_jaxpr" not in loop.params:
            return [Fate.DEAD] * Loop.of(loop).carried
        fates = self._arguments(loop.params["cond_jaxpr"], [USED])
        return [USED if fate else fate for fate in fates]

    def _arguments(self, jaxpr: Any, results: Sequence[Fate]) -> list[Fate]:
        fates = self.within(jaxpr, results)
        return [fates[variable] for variable in opened(jaxpr).invars]

    def _operands(self, equation: Any, results: list[Fate]) -> Sequence[Fate]:
        count, sort = len(equation.invars), equations.sort_of(equation)
        if not (equation.effects or any(results)):
            return [Fate.DEAD] * count
        match sort:
            case Sort.LAUNCH:
                is_dropped = self.is_dropped(equation, results)
                return [Fate.DEAD if is_dropped else Fate.LIVE | Fate.LAUNCHED] * count
            case Sort.SAME:
                return results
            case Sort.ELEMENTWISE | Sort.REDUCTION | Sort.MOVE:
                is_moved = sort is Sort.MOVE and equation.primitive.name != "select_n"
                moved = equations.moved_operands(equation) if is_moved else range(count)
                fate = _together(results)
                return [
                    USED
                    if index not in moved
                    else fate
                    if equations.keeps_all_of(equation, index)
                    else _in_part(fate)
                    for index in range(count)
                ]
            case Sort.CALL | Sort.SHARD_MAP:
                return self._arguments(body_of(equation), results)
            case Sort.RUN_STATE:
                return self._arguments(self.discharged(equation), results)
            case Sort.COND:
                branches = (self._arguments(each, results) for each in equation.params["branches"])
                return [USED, *(_either(*fates) for fates in zip(*branches, strict=True))]
            case Sort.WHILE | Sort.SCAN:
                return self._loop_operands(equation, results)
        return [USED] * count

    def _loop_operands(self, loop: Any, results: list[Fate]) -> list[Fate]:
        shape, ends = Loop.of(loop), self.of_body_results(loop, results)
        fates = self._arguments(body_of(loop), ends)
        if loop.params.get("length", 0) == 0:  # so it may take no step
            fates = list(map(_in_part, fates))
            fates[shape.fixed : shape.fixed + shape.carried] = ends[: shape.carried]
        return [*self._tested(loop)[: shape.first], *fates]
