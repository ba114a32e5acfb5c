"""The debugger's sentences about steps, threads and stops."""

from __future__ import annotations

import re

import numpy as np

from plsim.debug.session import Session, Stop
from plsim.debug.stops import Watch, Write
from plsim.trace.launches import FRAME, NONE, Found, SourceLine, TracedLaunch


def who(launch: TracedLaunch, number: int) -> str:
    step = launch.step(number)
    thread = launch.threads[step.thread]
    parts = [f"device {thread.device}", thread.name]
    if step.grid and launch.chip.startswith("tpu"):  # a GPU thread's name has its block
        parts.append(f"grid step ({', '.join(map(str, step.grid))})")
    return f"thread {step.thread} ({', '.join(parts)})"


def line_of(launch: TracedLaunch, number: int, frame: int = 0) -> SourceLine:
    return launch.stacks[launch.step(number).line][frame]


def quoted(at: SourceLine) -> str:
    return f"{at}  {at.text.strip()}".rstrip()


def position(session: Session) -> str:
    launch, own = session.launch, session.own_step
    ended = session.position == session.end
    when = "At the end" if ended else f"Step {session.position}"
    heading = f"{when}: {who(launch, own)}"
    if not ended and (start := launch.step(session.position).lands) != NONE:
        heading += f"; next, what step {start} started lands"
    is_frame = launch.step(own).line == FRAME
    if own < session.position:
        if is_frame:
            return f"{heading} has finished"
        heading += " gets no further than"
    elif is_frame:
        heading += " is outside the body of"
    return f"{heading}\n{quoted(line_of(launch, own, session.frame))}"


def finding(found: Found) -> str:
    text = re.sub(r"(?m)^ *= (replay|allow): .*\n", "", found.finding.text)
    if found.step == NONE:
        return f"{text}No step here shows it. Its schedule is {found.finding.schedule}"
    steps = [
        f"  step {step}: {place['what']}" + (f" ({place['who']})" if place["who"] else "")
        for place, step in found.places
        if step != NONE
    ]
    return text + "\n".join(steps)


def writer(launch: TracedLaunch, write: Write) -> str:
    step = launch.step(write.step)
    by = f"the {write.carrier} that step {step.lands} of " if write.carrier else ""
    started = " started" if write.carrier else ""
    where = quoted(line_of(launch, write.step))
    return f"at step {write.step}, by {by}{who(launch, write.step)}{started}\n  {where}"


def stop(session: Session, reason: Stop) -> str:
    if reason.found:
        return finding(reason.found)
    point = session.points[reason.number]
    if write := reason.write:
        change = f"{write.before} -> {write.after}"
        if isinstance(point, Watch) and point.shape:
            first = list(map(int, np.unravel_index(write.cell, point.shape)))
            change = f"{write.elements} written, of which {first}: {change}"
        return f"Watch {reason.number} {point}: {change} {writer(session.launch, write)}"
    return f"Breakpoint {reason.number} {point}"


def launch(launch: TracedLaunch) -> str:
    devices = launch.record["devices"]
    where = f"device {devices[0]}" if len(devices) == 1 else f"{len(devices)} devices"
    count = len(launch.record["findings"])
    found = f"{count or 'no'} finding{'' if count == 1 else 's'}"
    return f"Launch {launch.number}: `{launch.name}` on {where}, {found}"
