"""`plsim explain`: each example runs, fails as its topic says, and is put right by its fix."""

import re

import jax
import jax.numpy as jnp
import pytest
from command import plsim_command
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import plsim
from plsim import _core, explain
from plsim.explain.topics import all_topics

RIGHT = "right: it gives the intended values"
# The second example of this topic shows what is wrong with the first one's fix.
ERRORS = {"masked-strided-store": ["masked-strided-store", "race"]}
if jax.__version_info__ < (0, 11):  # which drops decrement=False, as the topic says
    ERRORS["wait-without-taking"] = ["deadlock"]


@pytest.mark.parametrize("topic", all_topics(), ids=lambda topic: topic.name)
def test_example(topic, capsys):
    exec(compile(topic.script(), f"{topic.name}.py", "exec"), {})
    printed = capsys.readouterr().out
    errors = re.findall(r"(?ms)^wrong: (.*?)^right: ", printed)
    expected = [] if topic.section == "ops" else ERRORS.get(topic.name, [topic.name])
    assert [explain.topic_named(error).name for error in errors] == expected, printed
    assert printed.count(RIGHT) == len(topic.examples)


def test_every_kind_of_finding_is_a_topic():
    with pytest.raises(ValueError, match="plsim knows") as unknown:
        plsim.simulate("h100", warn="no such kind")
    kinds = str(unknown.value).partition("plsim knows ")[2].split(", ")
    assert kinds == [topic.name for topic in all_topics() if topic.section == "findings"]


def test_every_op_has_a_topic_that_exists():
    assert set(map(_core.op_topic, _core.op_names())) <= {topic.name for topic in all_topics()}


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("Out_Of_Bounds", "out-of-bounds"),
        ("semaphore leak", "semaphore-leak"),
        ("error[block-revisit] in kernel `total`: block (0, 0)", "block-revisit"),
        ("plgpu.commit_smem()", "tma"),
        ("pltpu.emit_pipeline", "control-flow"),
        ("pltpu.store", "loads-and-stores"),
        ("strided_store", "loads-and-stores"),
        ("NotImplementedError: masked swap with\r\n  strided store\r\n", "masked-strided-store"),
        (
            "Unhandled transforms for multimem_load_reduce: [BitcastTransform]",
            "multimem-transforms",
        ),
        ("unhandled transforms for semaphore_read", "semaphore-transforms"),
        ("non-32-bit data", "masked-narrow-store"),
    ],
)
def test_what_users_type_finds_its_topic(query, name):
    assert explain.topic_named(query).name == name


def test_a_refusal_carries_the_text_that_the_command_prints(monkeypatch, capsys):
    def kernel(out):
        pltpu.store(
            out.at[pl.ds(0, 4, stride=2)], jnp.ones((4, 128)), mask=jnp.ones((4, 128), bool)
        )

    with pytest.raises(NotImplementedError) as refusal, plsim.simulate("tpu-v5e"):
        pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), jnp.float32))()
    code, printed = plsim_command(monkeypatch, capsys, "explain", *str(refusal.value).split())
    assert code == 0
    assert "jnp.where" in printed
    assert printed.strip() in [note.strip() for note in refusal.value.__notes__]


@pytest.mark.parametrize(
    ("words", "code", "says"),
    [
        ([], 0, "  masked-strided-store "),
        (
            ["tpu.strided_load"],
            0,
            "tpu.strided_load: Loads every n-th element.\n\nloads-and-stores:",
        ),
        (["--script", "race"], 0, "def wrong():"),
        (["--script"], 2, "needs a topic"),
        (["dedlock"], 2, "try deadlock"),
        (["masked", "swap"], 2, "try masked-strided-store, masked-narrow-store"),
    ],
)
def test_command(words, code, says, monkeypatch, capsys):
    actual, printed = plsim_command(monkeypatch, capsys, "explain", *words)
    assert actual == code
    assert says in printed
