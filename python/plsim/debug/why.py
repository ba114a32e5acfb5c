"""`why REF[INDEX]`: how an element came by its value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from plsim.debug import data
from plsim.debug.session import Session
from plsim.debug.stops import CommandError
from plsim.trace.launches import Lineage, Link, TracedLaunch, Tracing

_FIRST_SHOWN, _LAST_SHOWN = 16, 16


def lineage(session: Session, text: str) -> Lineage:
    """In the kernel's body, a pipelined ref means its block; after the last step, its array."""
    whole_array = text.startswith("array ") or session.position == session.end
    ref, part = data.ref_named(session, text.removeprefix("array "), whole_array=whole_array)
    if not (ref.holds_data and ref.exists):
        raise CommandError(f"`{ref.name}` holds no data at this step")
    return session.launch.why(ref.buffer, part.only_cell(), session.position)


def _row(link: Link) -> str:
    source = link.source
    code = source.text.strip() if source.end_column else ""
    return f"  step {link.step}, {source.start}  {code}".rstrip() + f"\n      {link.what}"


def told(found: Lineage, *, is_whole: bool = False) -> Iterator[str]:
    yield f"{found.element} is {found.value}" + ("; from the last op back:" if found.way else "")
    hidden = range(0) if is_whole else range(_FIRST_SHOWN, len(found.way) - _LAST_SHOWN)
    for index, link in enumerate(found.way):
        if link in found.births:
            yield _row(link) + "  <- it is made here"
        elif index not in hidden:
            yield _row(link)
        elif index == hidden.start:
            yield f"  ... `why all` shows {len(hidden)} more"
    if found.source:
        yield f"  {found.source}"
    if found.remarks:
        yield "It depends on an op that departs from arithmetic on paper:"
        yield from map(_row, found.remarks)


def answers(tracing: Tracing, questions: Sequence[str]) -> dict[TracedLaunch, list[Lineage]]:
    """About the end of the last launch that has the ref, or with `N:REF[INDEX]` of launch N."""
    found: dict[TracedLaunch, list[Lineage]] = {}
    for question in questions:
        number, colon, rest = question.partition(":")
        is_numbered = bool(colon) and number.strip().isdecimal()
        launches = [x for x in tracing.launches if not is_numbered or x.number == int(number)]
        errors = []
        for launch in reversed(launches):
            session = Session([launch])
            session.go(session.end)
            try:
                answer = lineage(session, (rest if is_numbered else question).strip())
            except (CommandError, IndexError) as error:
                errors.append(str(error))
                continue
            found.setdefault(launch, []).append(answer)
            break
        else:
            raise ValueError(
                f"why {question}: {errors[0] if errors else 'there is no such launch'}"
            )
    return found
