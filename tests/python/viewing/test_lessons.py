"""Follows the lessons and the debugging page as a reader would, and checks what they quote."""

import io
import re
import shlex
import shutil
from pathlib import Path

import pytest
from command import plsim_command

ROOT = Path(__file__).parents[3]
LESSONS = sorted(set(ROOT.glob("docs/lessons/*.md")) - {ROOT / "docs/lessons/README.md"})
PROMPT = "(plsim) "


def patched(source, diff):
    def side(marks):
        return "".join(f"{line[1:]}\n" for line in diff.splitlines() if line[0] in marks)

    assert source.count(side(" -")) == 1
    return source.replace(side(" -"), side(" +"))


def assert_quotes(quoted, printed):
    parts = [r"(?:.*\n)*?" if line == "..." else re.escape(line) + "\n" for line in quoted]
    assert re.fullmatch("".join(parts), printed), printed


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Gives the exit code of each command on a page."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    def run(command, *quoted):
        typed = [line.removeprefix(PROMPT) for line in quoted if line.startswith(PROMPT)]
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(typed)))
        code, printed = plsim_command(monkeypatch, capsys, *shlex.split(command)[2:])
        assert_quotes(quoted, printed.replace(f"{tmp_path}/", ""))
        return code

    def follow(page):
        codes, script = [], tmp_path / f"examples/lessons/{page.stem}.py"
        for kind, block in re.findall(r"(?ms)^```(console|diff)\n(.*?)^```", page.read_text()):
            if kind == "diff":
                script.write_text(patched(script.read_text(), block))
            else:
                codes.append(run(*block.splitlines()))
        return codes

    return follow


@pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.stem)
def test_lesson_fails_until_it_is_fixed(page, follow):
    *before, after = follow(page)
    assert (set(before), after) == ({1}, 0)


def test_debugging_page(follow):
    assert set(follow(ROOT / "docs/debugging.md")) == {0, 1}


def test_the_pages_on_values_and_lines(follow):
    assert follow(ROOT / "docs/values.md") + follow(ROOT / "docs/lines.md") == [1, 0]


def test_the_finding_in_the_readme(follow):
    assert follow(ROOT / "README.md") == [1]


def test_each_example_has_a_lesson_in_the_list():
    listed = re.findall(r"\]\((\w+)\.md\)", (ROOT / "docs/lessons/README.md").read_text())
    examples = sorted(path.stem for path in ROOT.glob("examples/lessons/*.py"))
    assert sorted(listed) == examples == [page.stem for page in LESSONS]
