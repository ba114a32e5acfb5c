"""Finds the topic for what a user typed or pasted."""

from __future__ import annotations

import difflib
import re

from plsim import _core
from plsim.explain.topics import SECTIONS, Topic, all_topics

_SHORTEST_PART = 10  # characters of a message that are enough to look it up


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", name.strip(" \t\r\n`'\"()").lower())


def _refusal(error: str) -> Topic | None:
    text = " ".join(error.lower().split())
    found = [
        (text.index(message.lower()), topic)
        for topic in all_topics()
        for message in topic.messages
        if message.lower() in text
    ]
    # What is pasted may hold a note, which quotes other messages after the error's own.
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _op_named(query: str) -> str | None:
    key, ops = _key(query), _core.op_names()
    named = [op for op in ops if key == _key(op)]
    return next(iter(named or (op for op in ops if key == _key(op.partition(".")[2]))), None)


def _by_name() -> dict[str, Topic]:
    functions = {_key(name): topic for topic in all_topics() for name in topic.functions}
    return functions | {topic.name: topic for topic in all_topics()}


def _look_up(query: str) -> tuple[Topic, str | None]:
    """The topic, and the op of the IR if the query names one."""
    names = _by_name()
    finding = re.search(r"(?:error|warning)\[([\w-]+)\]", query)
    name = re.sub(
        r"^(pl|pltpu|plgpu|jnp|lax|jax\.lax)\.", "", _key(finding[1] if finding else query)
    )
    if topic := names.get(name) or _refusal(query):
        return topic, None
    if op := _op_named(name):
        return names[_core.op_topic(op)], op
    part = " ".join(query.lower().split())
    close = [x for x in all_topics() if any(part in message.lower() for message in x.messages)]
    if len(close) == 1 and len(part) >= _SHORTEST_PART:
        return close[0], None
    guesses = [x.name for x in close] or difflib.get_close_matches(
        name[:100], [*names, *_core.op_names()]
    )
    hint = f"; try {', '.join(guesses)}" if guesses else ""
    shown = query if len(query) < 80 else f"{query[:77]}..."
    raise ValueError(
        f"there is no explanation of {shown!r}{hint}; `plsim explain` lists the topics"
    )


def topic_named(query: str) -> Topic:
    """`query` is a topic, a function of Pallas, an op, or the text of a finding or an error."""
    return _look_up(query)[0]


def explanation(query: str) -> str:
    topic, op = _look_up(query)
    return f"{op}: {_core.op_summary(op)}.\n\n{topic}" if op else str(topic)


def note_for(error: BaseException) -> str | None:
    topic = _refusal(str(error))
    return None if topic is None else f"\n{topic}"


def index() -> str:
    def listed(section: str) -> str:
        rows = [f"  {x.name:22} {x.title}" for x in all_topics() if x.section == section]
        return "\n".join([f"{SECTIONS[section]}:", *rows])

    hint = "Give one of these, a function of Pallas, an op of the IR, or the text of an error."
    return "\n\n".join([*map(listed, SECTIONS), hint])
