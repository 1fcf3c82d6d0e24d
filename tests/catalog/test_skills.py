from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from town.agents.skills import InvalidSkill, bundled_skills, load_skill, parse_skill, skills_for

SKILL = """\
---
name: my.skill
version: 2
capability: greet
role: greeter
protocol: town-mailbox.v1
summary: Say hello --- politely.
extra: ignored
---
Say hello.

---
Then stop.
"""


def test_each_bundled_skill_is_valid_and_loads_by_its_name(cli):
    assert all(load_skill(skill.name) == skill for skill in bundled_skills())
    assert [skill["name"] for skill in cli("skills", "--json").json()] == [s.name for s in bundled_skills()]
    assert cli("skills", "Town-Protocol").text == load_skill("town-protocol").text
    assert 'Did you mean "quote.read"' in cli("skills", "quote.reed", exits=2).text


def test_a_track_role_gets_the_protocol_and_its_own_part():
    assert [skill.name for skill in skills_for("seller")] == ["town-protocol", "quote.read"]
    assert [skill.name for skill in skills_for("buyer")] == ["town-protocol", "quote.request"]


@pytest.mark.parametrize("text", ["\ufeff" + SKILL, SKILL.replace("\n", "\r\n"), SKILL.replace("\n", "\r")])
def test_how_a_skill_was_saved_does_not_change_it(text):
    skill = parse_skill(Path("a.md"), text.encode())
    assert skill == parse_skill(Path("a.md"), SKILL.encode())
    assert skill.body == "Say hello.\n\n---\nThen stop."


def test_validation_names_every_problem_with_its_line(cli):
    broken = SKILL.replace("my.skill", "My Skill").replace("2", "true").replace("role", "Role")
    Path("a.md").write_text(broken.replace("politely", "x" * 200).partition("Say hello.\n")[0])
    problems = cli("skills", "--validate", "a.md", "--json", exits=1).json()["problems"]
    expected = ["line 2: name", "line 3: version", 'Rename "Role"', "line 7: summary", "nothing after"]
    assert all(part in problem for part, problem in zip(expected, problems, strict=True))


def test_validation_takes_a_folder_and_tells_a_missing_file_from_a_bad_one(cli):
    assert "cannot be read" in cli("skills", "--validate", ".", exits=2).text
    Path("SKILL.md").write_text("# No front matter\n")
    assert "no front matter" in cli("skills", "--validate", ".", exits=1).text
    Path("SKILL.md").write_text("\n\n" + SKILL)
    assert "VALID: my.skill, version 2" in cli("skills", "--validate", ".").text


@given(st.integers(0, len(SKILL)), st.integers(0, 12), st.binary(max_size=6))
def test_a_damaged_skill_is_read_or_refused_by_name(at, cut, junk):
    data = SKILL.encode()
    try:
        outcome = parse_skill(Path("a.md"), data[:at] + junk + data[at + cut :]).body
    except InvalidSkill as invalid:
        outcome = all(problem.startswith("a.md") for problem in invalid.problems)
    assert outcome
