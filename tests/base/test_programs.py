import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trio

from actors._process_keeper import marked
from town.base.programs import Output, agents_environment, open_program, users_environment

# Its grandchild leaves the session, loses its parent, clears its environment and ignores SIGTERM.
DETACHES = """
import os, signal, subprocess, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    env = {} if sys.platform == "linux" else None
    print(subprocess.Popen(["/bin/sleep", "60"], env=env, start_new_session=True).pid, flush=True)
    os._exit(0)
os.wait()
"""


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def finish(argv, output, **options):
    async with open_program(argv, os.environ, output, **options) as program:
        return await program.leader.wait()


def test_a_users_command_inherits_none_of_towns_secrets(monkeypatch):
    own = "ADMIN_TOKEN METRICS_TOKEN STORE_PASSWORD A2A_HEADERS MCP_HEADERS MODEL_KEY API_KEY"
    for name in [*(f"TOWN_{name}" for name in own.split()), "OWN_KEY"]:
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("TOWN_STORE", "postgresql://town:hunter2@db.test/town")
    assert [name for name, value in users_environment().items() if "hunter2" in value] == ["OWN_KEY"]


def test_an_agent_gets_only_the_secrets_that_are_asked_for(monkeypatch):
    for name in ("BANK_KEY", "MAIL_TOKEN", "TOWN_MODEL_KEY"):
        monkeypatch.setenv(name, "hunter2")
    assert "hunter2" not in agents_environment().values()
    monkeypatch.setenv("TOWN_PASS_ENV", "BANK_KEY, TOWN_MODEL_KEY")
    env = agents_environment()
    assert (env["BANK_KEY"], env["TOWN_MODEL_KEY"], env["MAIL_TOKEN"]) == (
        "hunter2",
        "hunter2",
        "withheld-by-town",
    )
    assert env["PATH"] == os.environ["PATH"]


async def test_a_program_gets_its_input_folder_and_descriptors_and_no_others(tmp_path):
    errors, printed = Output(), Output()
    with (tmp_path / "extra").open("w") as extra:
        script = f"""
import os, sys
print(sys.stdin.read(), os.getcwd(), [fd for fd in range(3, 256) if os.path.exists(f"/dev/fd/{{fd}}")])
os.write(2, b"oops"), os.write({extra.fileno()}, b"passed"), sys.exit(7)
"""
        options = {"cwd": tmp_path, "stdin": b"given", "stdout": printed, "pass_fds": [extra.fileno()]}
        assert await finish([sys.executable, "-c", script], errors, **options) == 7
        assert printed.kept.decode() == f"given {tmp_path} {[extra.fileno()]}\n"
    assert (errors.kept, (tmp_path / "extra").read_text()) == (b"oops", "passed")


async def test_a_program_that_cannot_start_raises_and_leaks_no_descriptor(tmp_path):
    assert await finish(["sh", "-c", "kill -INT $$"], Output()) == -signal.SIGINT
    before = os.listdir("/dev/fd")
    with pytest.raises(FileNotFoundError):
        await finish(["no-such-program"], Output())
    with pytest.raises(PermissionError):
        await finish([str(tmp_path)], Output())
    assert os.listdir("/dev/fd") == before


async def test_a_detached_grandchild_lives_as_long_as_the_block():
    output = Output()
    async with open_program([sys.executable, "-c", DETACHES], os.environ, output) as program:
        await program.leader.wait()
        while not output.size:
            await trio.sleep(0.01)
        assert is_alive(int(output.kept))
    assert not is_alive(int(output.kept))


def test_nothing_outlives_a_town_that_is_killed():
    town = """
import os, sys, trio
from town.base.programs import Output, open_program
async def main():
    async with open_program([sys.executable, "-c", sys.argv[1]], os.environ, Output(), stdout=1):
        await trio.sleep_forever()
trio.run(main)
"""
    agent = DETACHES + "print(os.getpid(), flush=True); signal.pause()"
    argv, root = [sys.executable, "-c", town, agent], Path(__file__).parents[2]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=root) as process:
        pids = [int(process.stdout.readline()) for _ in range(2)]
        process.kill()
    deadline = time.monotonic() + 10
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(map(is_alive, pids))


def test_where_orphans_cannot_be_adopted_they_are_found_by_their_mark():
    mark = f"PROCESS_KEEPER_{os.getpid()}"
    with subprocess.Popen([sys.executable, "-c", "input()"], env={mark: "1"}, stdin=subprocess.PIPE) as child:
        assert (marked(mark), marked(mark[:-1])) == ([child.pid], [])
        child.kill()
