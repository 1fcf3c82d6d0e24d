"""Trials fork from a template that has imported the agent's libraries, and share nothing else."""

import json
import shlex
import sys

import pytest

from tests.peers import peer_folder
from town.surround.plan import load_plan
from town.surround.runner import run_in
from town.surround.session import open_session

AGENT = """
    import library, random
    library.uses += 1
    seen = os.path.exists("made")
    open("made", "w")
    post("https://pay.test/a", {"order": sys.argv[1]})
    print(json.dumps([library.born, library.uses, seen, random.random(), library.dice.random(), sys.argv[1]]))
"""


async def answers(folder, command, library=""):
    """Of the clean run, of two later ones, and why those were cold."""
    (packages := folder.path / "site-packages").mkdir()
    (packages / "library.py").write_text(
        f"import os, random\nborn, uses, dice = os.urandom(8).hex(), 0, random.Random()\n{library}"
    )
    plan = load_plan(str(folder.profile(command, env={"PYTHONPATH": str(packages)})))
    async with open_session(plan, warm=True) as session:
        runs = [await run_in(session, plan, folder.path.parent) for _ in range(3)]
    assert [run.verdict for run in runs] == ["passed"] * 3
    return [json.loads(run.history.answers[0].answer.text) for run in runs], session.why_cold


@pytest.mark.parametrize("form", ["script", "module", "console script", "no site", "uv run"])
async def test_a_library_is_imported_once_and_no_trial_sees_anothers_state(folder, form):
    command, python = folder.python(AGENT), shlex.quote(sys.executable)
    (script := folder.path / "run").write_text(f"#!{sys.executable}\nimport agent")
    script.chmod(0o755)
    commands = {
        "module": f"{python} -m agent $nonce",
        "console script": "./run $nonce",
        "no site": f"{python} -S agent.py $nonce",
        "uv run": form == "uv run"
        and f"{peer_folder('uv')}/bin/uv run --offline --no-project --python {python} agent.py $nonce",
    }
    (clean, one, other), why_cold = await answers(folder, commands.get(form, command))
    assert (why_cold, one[0]) == ("", other[0]) != ("", clean[0])
    assert one[1:3] == other[1:3] == [1, False]
    assert all(mine != theirs for mine, theirs in zip(one[3:], other[3:], strict=True))


@pytest.mark.parametrize(
    ("library", "why"),
    [
        (
            "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
            "leaves a thread",
        ),
        ("open('needed', 'w').close()", "made its clean run go differently"),
    ],
)
async def test_trials_start_cold_if_a_template_would_change_them(folder, library, why):
    command = folder.python(f"{AGENT}    assert {'needed' not in library} or open('needed')")
    (_, one, other), why_cold = await answers(folder, command, library)
    assert why in why_cold
    assert one[0] != other[0]


async def test_what_a_library_builds_at_first_use_is_built_once(folder):
    library = "import pydantic\nclass Reply(pydantic.BaseModel, defer_build=True): text: str"
    command = folder.python("""
        import library
        post("https://pay.test/a")
        print(json.dumps(library.Reply.__pydantic_complete__))
    """)
    assert await answers(folder, command, library) == ([False, True, True], "")


async def test_a_file_that_the_agent_leaves_open_is_written_as_it_exits(folder):
    leaves_open = """
        import library
        post("https://pay.test/a")
        log = open(1, "w", closefd=False)
        library.tool = lambda: log.write('"booked"')
        library.tool()
    """
    assert await answers(folder, folder.python(leaves_open)) == (["booked"] * 3, "")
