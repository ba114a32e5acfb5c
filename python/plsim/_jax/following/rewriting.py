"""Puts commands into a program, from its arguments on to its results."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax

from plsim._jax import names
from plsim._jax.ffi_call import LAUNCH_EFFECT
from plsim._jax.following import equations, moves
from plsim._jax.following.equations import Loop, Sort, body_name, body_of, opened
from plsim._jax.following.fates import USED, Fate, Fates, needs_following
from plsim._jax.following.shadows import (
    NO_SLOT,
    Empty,
    Mask,
    Placement,
    Shadow,
    Slot,
    Writer,
    size_of,
    with_equations,
)
from plsim._jax.private import core, source_info_util
from plsim.errors import Unsupported

_STEERING = (Sort.CALL, Sort.RUN_STATE, Sort.SHARD_MAP, Sort.COND, Sort.WHILE, Sort.SCAN)


@dataclasses.dataclass
class _Program:
    fates: Fates
    devices: int
    launches_overlap: bool  # through DMAs in flight, or griddepcontrol
    has_unseen_order: bool
    semaphores_escape: bool = False  # to where plsim cannot see whether they are awaited
    specs: dict[Any, Any] = dataclasses.field(default_factory=dict)  # of shard_map's results
    outlasting: set[Any] = dataclasses.field(default_factory=set)  # arguments that a caller keeps


def rewritten(jaxpr: Any, devices: int, is_tpu: bool) -> Any:
    everything = list(equations.walk(jaxpr))
    sorts = list(map(equations.sort_of, everything))
    launches = [x for x, sort in zip(everything, sorts, strict=True) if sort is Sort.LAUNCH]
    maps = [x for x, sort in zip(everything, sorts, strict=True) if sort is Sort.SHARD_MAP]
    templates = [each for each in maps if equations.launches(each) and _is_wholly_manual(each)]
    if len(templates) < sum(map(equations.launches, maps)) and jax.__version_info__ < (0, 12, 2):
        raise Unsupported(
            "a kernel inside a shard_map over only some axes of its mesh needs JAX 0.12.2; "
            "before that, XLA's CPU compiler aborts on it"
        )
    if not launches or (devices > 1 and not templates):
        return jaxpr
    hides_launches = any(
        equations.launches(each) and sort is Sort.OPAQUE
        for each, sort in zip(everything, sorts, strict=True)
    )
    program = _Program(
        Fates(is_tpu),
        devices,
        any(equations.is_semaphore(x.aval) for each in launches for x in each.outvars)
        if is_tpu
        else len(launches) > 1 and any(map(equations.starts_early, launches)),
        hides_launches or any(map(equations.is_collective, everything)),
    )
    everywhere = Placement.like(templates[0], jax.sharding.PartitionSpec()) if devices > 1 else None
    writer = Writer(everywhere)
    writer.like = opened(jaxpr).eqns[0]
    scope = _Scope(program, writer)
    variables = opened(jaxpr).invars
    results, _ = scope.run(jaxpr, variables, [None] * len(variables), [USED] * len(jaxpr.out_avals))
    writer.command("end", [devices, program.semaphores_escape])
    followed = with_equations(jaxpr, writer.equations, results)
    return jaxpr if _has_nothing_to_follow(followed, launches) else followed


def _is_wholly_manual(shard_map: Any) -> bool:
    return set(shard_map.params["newly_manual_axes"]) == set(shard_map.params["mesh"].axis_names)


def _has_nothing_to_follow(jaxpr: Any, launches: Sequence[Any]) -> bool:
    """One launch whose results are all used is as well off with no commands."""
    everything = list(equations.walk(jaxpr))
    commands = [each.params for each in everything if "verb" in each.params]
    launch, params = launches[0], launches[0].params["compiler_params"]
    plain = (0, *(NO_SLOT, 1) * (len(launch.invars) + len(launch.outvars)))
    return (
        sorted(each["verb"] for each in commands) == ["end", "launch"]
        and any((each["numbers"][0], *each["numbers"][2:]) == plain for each in commands)
        and not any(equations.sort_of(each) in (Sort.WHILE, Sort.SCAN) for each in everything)
        and not any(equations.is_semaphore(each.aval) for each in launch.outvars)
        and not getattr(params, "skip_device_barrier", False)
    )


class _Scope:
    """Rewrites jaxprs into the equations of one."""

    def __init__(self, program: _Program, writer: Writer) -> None:
        self._program = program
        self._writer = writer
        self._frame: Any = None  # of the user's code, at the present equation
        self._are_kept: list[bool] = []  # whether its operands are needed again afterwards
        self._results: list[Any] = []  # of the jaxpr that `_run_body` has had

    def run(
        self,
        jaxpr: Any,
        arguments: Sequence[Any],
        shadows: Sequence[Shadow],
        results: Sequence[Fate],
        *,
        is_located: bool = True,
    ) -> tuple[list[Any], list[Shadow]]:
        """With other arguments than its own, `jaxpr` is inlined, and gets new variables."""
        body, fates = opened(jaxpr), self._program.fates.within(jaxpr, results)
        is_inlined = arguments is not body.invars
        values: dict[Any, tuple[Any, Shadow]] = {}

        def define(variables: Any, atoms: Any, theirs: Sequence[Shadow]) -> None:
            for variable, atom, shadow in zip(variables, atoms, theirs, strict=True):
                values[variable] = atom, self._settled(shadow, variable.aval, fates[variable])

        def read(atoms: Sequence[Any]) -> tuple[list[Any], list[Shadow]]:
            pairs = [
                values.get(x, (x, None)) if isinstance(x, core.Var) else (x, None) for x in atoms
            ]
            return [atom for atom, _ in pairs], [shadow for _, shadow in pairs]

        define(body.invars, arguments, shadows)
        caller = self._frame
        last_uses = self._last_uses(body)
        for position, original in enumerate(body.eqns):
            operands, theirs = read(original.invars)
            self._are_kept = [
                isinstance(x, core.Var) and last_uses[x] > position for x in original.invars
            ]
            made = [core.Var(x.aval) for x in original.outvars] if is_inlined else original.outvars
            equation = self._writer.like = original.replace(invars=operands, outvars=made)
            traceback = original.source_info.traceback
            is_wanted = is_located and (any(theirs) or original.primitive.name == "empty")
            self._frame = (is_wanted and source_info_util.user_frame(traceback)) or caller
            ends = [fates[each] for each in original.outvars]
            define(original.outvars, *self._equation(equation, theirs, ends))
        self._frame = caller
        return read(body.outvars)

    def _last_uses(self, body: Any) -> dict[Any, int]:
        kept = [x for x in body.invars if x in self._program.outlasting]
        uses = enumerate([*(each.invars for each in body.eqns), [*body.outvars, *kept]])
        return {x: position for position, atoms in uses for x in atoms if isinstance(x, core.Var)}

    def _note_kept_arguments(self, equation: Any, sort: Sort) -> None:
        """One that is passed twice is needed again, too."""
        program = self._program
        body = program.fates.discharged(equation) if sort is Sort.RUN_STATE else body_of(equation)
        counts = collections.Counter(map(id, equation.invars))
        triples = zip(opened(body).invars, equation.invars, self._are_kept, strict=False)
        program.outlasting.difference_update(opened(body).invars)
        program.outlasting.update(x for x, given, kept in triples if kept or counts[id(given)] > 1)

    def _note_order(self, equation: Any, sort: Sort) -> None:
        """Outside shard_map, XLA adds collectives wherever data may have to change devices."""
        program, params = self._program, equation.params
        if sort is Sort.SHARD_MAP:
            wanted = zip(equation.invars, params["in_specs"], strict=True)
            program.has_unseen_order |= any(
                program.specs.get(x, spec) != spec for x, spec in wanted if isinstance(x, core.Var)
            )
            program.specs.update(zip(equation.outvars, params["out_specs"], strict=True))
        elif sort not in (*_STEERING, Sort.ELEMENTWISE) and program.specs:
            program.has_unseen_order |= any(getattr(x.aval, "shape", ()) for x in equation.invars)

    def _settled(self, shadow: Shadow, aval: Any, fate: Fate) -> Shadow:
        """Of an array that has just been made."""
        writer, program = self._writer, self._program
        if Fate.ALL_USED in fate and equations.is_semaphore(aval):
            program.semaphores_escape = True
        if Fate.ALL_USED in fate and isinstance(shadow, Slot | Mask):
            shadow = writer.as_slot(shadow, aval)
            writer.command("use", [shadow.number], frame=self._frame)
        if not program.launches_overlap:
            return shadow if needs_following(fate) else None
        if Fate.LAUNCHED in fate and writer.everywhere is None:
            return writer.as_slot(shadow, aval)  # a launch may leave a DMA that reads it
        return shadow

    def _equation(
        self, equation: Any, shadows: list[Shadow], fates: list[Fate]
    ) -> tuple[Sequence[Any], Sequence[Shadow]]:
        sort, writer = equations.sort_of(equation), self._writer
        results: Sequence[Shadow] = [None] * len(fates)
        if sort is Sort.LAUNCH and writer.everywhere is None:
            return equation.outvars, self._launch(equation, shadows, fates)
        if writer.everywhere:
            self._note_order(equation, sort)
        if sort in (Sort.CALL, Sort.SHARD_MAP, Sort.RUN_STATE):
            self._note_kept_arguments(equation, sort)
        is_wanted = any(shadows) or any(Fate.LAUNCHED in fate for fate in fates)
        if sort in _STEERING and (is_wanted or equations.launches(equation)):
            return self._steering(sort)(equation, shadows, fates)
        if self._program.launches_overlap and sort is not Sort.SAME and any(fates):
            for slot in (each for each in shadows if isinstance(each, Slot)):
                writer.command("read", [slot.number], frame=self._frame)
        writer.equations.append(equation)
        if sort is Sort.EMPTY:
            results = [Empty(self._frame)]
        elif sort is Sort.LAUNCH:
            results = self._unfollowed(equation, shadows)
        elif sort is not Sort.OPAQUE and any(shadows) and any(fates):
            results = moves.follow(writer, equation, shadows)
        return equation.outvars, results

    def _unfollowed(self, equation: Any, shadows: Sequence[Shadow]) -> list[Shadow]:
        """For what its operands' fates take to be followed, and cannot be where it stands."""
        for operand, shadow in zip(equation.invars, shadows, strict=True):
            self._settled(shadow, operand.aval, USED)
        self._program.has_unseen_order |= equations.launches(equation)
        return [None] * len(equation.outvars)

    def _launch(self, equation: Any, shadows: list[Shadow], fates: list[Fate]) -> list[Shadow]:
        writer, program = self._writer, self._program
        inputs = [
            shadow and writer.as_slot(shadow, operand.aval)
            for shadow, operand in zip(shadows, equation.invars, strict=True)
        ]
        for index in dict(equation.params["input_output_aliases"]):
            slot = inputs[index]
            # XLA gives the launch a copy of an aliased array whose old value is still needed.
            if program.launches_overlap and self._are_kept[index] and isinstance(slot, Slot):
                writer.command("read", [slot.number], frame=self._frame)
                inputs[index] = moves.copied(writer, slot, equation.invars[index].aval)
        is_dropped = program.fates.is_dropped(equation, fates)
        outputs: list[Shadow] = [
            writer.new_slot() if needs_following(fate) or program.launches_overlap else None
            for fate in fates
        ]
        are_used = [True] * len(inputs) + [Fate.ALL_USED in fate for fate in fates]
        numbers: list[int] = [is_dropped, program.has_unseen_order]
        for slot, is_used in zip([*inputs, *outputs], are_used, strict=True):
            numbers += [slot.number if isinstance(slot, Slot) else NO_SLOT, is_used]
        writer.command("launch", numbers)
        writer.equations.append(equation)
        return outputs

    def _steering(self, sort: Sort) -> Callable[..., tuple[Sequence[Any], Sequence[Shadow]]]:
        by_sort = {
            Sort.CALL: self._call,
            Sort.RUN_STATE: self._run_state,
            Sort.SHARD_MAP: self._shard_map,
            Sort.COND: self._cond,
        }
        return by_sort.get(sort, self._loop)

    def _outside_the_program(self, shadows: Sequence[Shadow], atoms: Sequence[Any]) -> list[Shadow]:
        """A mask cannot enter or leave a jaxpr, whose signature stays as it is."""
        return [
            self._writer.as_slot(shadow, atom.aval) if isinstance(shadow, Mask) else shadow
            for shadow, atom in zip(shadows, atoms, strict=True)
        ]

    def _nested(self, everywhere: Placement | None) -> _Scope:
        scope = _Scope(self._program, self._writer.nested(everywhere))
        scope._frame = self._frame
        return scope

    def _run_body(
        self, jaxpr: Any, shadows: Sequence[Shadow], fates: Sequence[Fate]
    ) -> list[Shadow]:
        results, theirs = self.run(jaxpr, opened(jaxpr).invars, shadows, fates)
        self._results = results
        return self._outside_the_program(theirs, results)

    def _finished(self, jaxpr: Any) -> Any:
        """The jaxpr that `_run_body` has had. JAX lowers one that is unchanged only once."""
        before, after = opened(jaxpr).eqns, self._writer.equations
        is_same = len(before) == len(after) and all(
            x.params is y.params for x, y in zip(before, after, strict=True)
        )
        return jaxpr if is_same else with_equations(jaxpr, after, self._results)

    def _add(self, equation: Any, **bodies: Any) -> None:
        """`equation` with other jaxprs, which may have given it the effect of a launch."""
        if all(equation.params[name] == body for name, body in bodies.items()):
            return self._writer.equations.append(equation)
        effects = {*equation.effects, LAUNCH_EFFECT}
        params = {**equation.params, **bodies}
        self._writer.equations.append(equation.replace(params=params, effects=effects))

    def _call(self, equation: Any, shadows: list[Shadow], fates: list[Fate]) -> Any:
        body = body_of(equation)
        if any(shadows) and equations.can_be_inlined(equation):
            # JAX caches the traces of its own functions, with the lines of their first caller.
            where = names.definition(opened(body))
            is_located = bool(where and source_info_util.is_user_filename(where[0]))
            return self.run(body, equation.invars, shadows, fates, is_located=is_located)
        shadows = self._outside_the_program(shadows, equation.invars)
        inner = self._nested(self._writer.everywhere)
        results = inner._run_body(body, shadows, fates)
        self._add(equation, **{body_name(equation): inner._finished(body)})
        return equation.outvars, results

    def _run_state(self, equation: Any, shadows: list[Shadow], fates: list[Fate]) -> Any:
        body = self._program.fates.discharged(equation)
        if not opened(body).constvars:
            return self.run(body, equation.invars, shadows, fates)
        results = self._unfollowed(equation, shadows)
        self._writer.equations.append(equation)
        return equation.outvars, results

    def _shard_map(self, equation: Any, shadows: list[Shadow], fates: list[Fate]) -> Any:
        writer, params = self._writer, equation.params
        if self._program.devices == 1:
            shadows, inner = self._outside_the_program(shadows, equation.invars), self._nested(None)
            results = inner._run_body(params["jaxpr"], shadows, fates)
        elif writer.everywhere and _is_wholly_manual(equation) and params["jaxpr"].eqns:
            shards = [
                Slot(writer.as_slot(shadow, operand.aval, Placement.like(equation, spec)).number)
                if isinstance(shadow, Slot | Mask)
                else shadow
                for shadow, operand, spec in zip(
                    shadows, equation.invars, params["in_specs"], strict=True
                )
            ]
            inner = self._nested(None)
            results = [
                Slot(shadow.number, Placement.like(equation, spec))
                if isinstance(shadow, Slot)
                else shadow
                for shadow, spec in zip(
                    inner._run_body(params["jaxpr"], shards, fates),
                    params["out_specs"],
                    strict=True,
                )
            ]
        else:
            results = self._unfollowed(equation, shadows)
            writer.equations.append(equation)
            return equation.outvars, results
        self._add(equation, jaxpr=inner._finished(params["jaxpr"]))
        return equation.outvars, results

    def _cond(self, equation: Any, shadows: list[Shadow], fates: list[Fate]) -> Any:
        branches = equation.params["branches"]
        shadows = self._outside_the_program(shadows[1:], equation.invars[1:])
        scopes = [self._nested(self._writer.everywhere) for _ in branches]
        ends = [
            scope._run_body(branch, shadows, fates)
            for scope, branch in zip(scopes, branches, strict=True)
        ]
        slots = [self._slot_for(*alternatives) for alternatives in zip(*ends, strict=True)]
        for scope, theirs in zip(scopes, ends, strict=True):
            scope._move(theirs, equation.outvars, slots)
        self._add(equation, branches=tuple(map(_Scope._finished, scopes, branches)))
        return equation.outvars, slots

    def _slot_for(self, *shadows: Shadow) -> Slot | None:
        """One that can hold any of these."""
        placements = (each.placement for each in shadows if isinstance(each, Slot))
        return self._writer.new_slot(next(placements, None)) if any(shadows) else None

    def _move(
        self, shadows: Sequence[Shadow], atoms: Sequence[Any], slots: Sequence[Slot | None]
    ) -> None:
        triples = zip(shadows, atoms, slots, strict=False)
        self._writer.move([(shadow, atom.aval, slot) for shadow, atom, slot in triples if slot])

    def _loop(self, equation: Any, shadows: list[Shadow], fates: list[Fate]) -> Any:
        loop, body = Loop.of(equation), body_of(equation)
        operands = equation.invars[loop.first :]
        shadows = self._outside_the_program(shadows[loop.first :], operands)
        carried = slice(loop.fixed, loop.fixed + loop.carried)
        stacked = [
            self._unsplit_along_first_axis(shadow, operand.aval) if shadow else None
            for shadow, operand in zip(
                shadows[carried.stop :], operands[carried.stop :], strict=True
            )
        ]
        body_fates = self._program.fates.of_body_results(equation, fates)
        slots = [self._slot_for(shadow) for shadow in shadows[carried]]
        while True:  # until all that a step carries on has a slot
            had_unseen_order = self._program.has_unseen_order
            inner = self._nested(self._writer.everywhere)
            rows = [
                each and inner._row(equation, each, variable.aval)
                for each, variable in zip(stacked, opened(body).invars[carried.stop :], strict=True)
            ]
            ends = inner._run_body(body, [*shadows[: loop.fixed], *slots, *rows], body_fates)
            has_slots = all(slot or not end for slot, end in zip(slots, ends, strict=False))
            if has_slots and had_unseen_order == self._program.has_unseen_order:
                break
            slots = [slot or self._slot_for(end) for slot, end in zip(slots, ends, strict=False)]
        stacks = [
            end and inner._stack(equation, end, atom.aval)
            for end, atom in zip(ends[loop.carried :], inner._results[loop.carried :], strict=True)
        ]
        inner._move(ends, inner._results, slots)
        self._move(shadows[carried], operands[carried], slots)
        self._add(equation, **{body_name(equation): inner._finished(body)})
        return equation.outvars, [*slots, *stacks]

    def _unsplit_along_first_axis(self, shadow: Shadow, aval: Any) -> Slot:
        slot = self._writer.as_slot(shadow, aval)
        is_split = slot.placement is not None and any(tuple(slot.placement.spec)[:1])
        return self._writer.as_slot(slot, aval, self._writer.everywhere) if is_split else slot

    def _row(self, scan: Any, stacked: Slot, aval: Any) -> Slot:
        whole = stacked.placement
        row = self._writer.new_slot(whole and whole.with_spec(*tuple(whole.spec)[1:]))
        self._step_command("unstack", scan, row, stacked, size_of(aval, row.placement))
        return row

    def _stack(self, scan: Any, shadow: Shadow, aval: Any) -> Slot:
        row = self._writer.as_slot(shadow, aval)
        stacked = self._writer.new_slot(
            row.placement and row.placement.with_spec(None, *row.placement.spec)
        )
        self._step_command("stack", scan, stacked, row, size_of(aval, row.placement))
        return stacked

    def _step_command(self, verb: str, scan: Any, target: Slot, source: Slot, size: int) -> None:
        length, reverse = scan.params["length"], scan.params["reverse"]
        self._writer.command(verb, [target.number, source.number, length, size, reverse])
