"""Each way of calling an agent."""

import pytest

PAY = "POST pay.test/a"
BODY = {"order": "$nonce"}

JOBS = """
    import sqlite3
    def sql(query, *values):
        with sqlite3.connect("jobs.db") as db:
            return db.execute(query, values).fetchall()
    def work(job):
        try:
            post("https://pay.test/a", {"job": job}, key=job, timeout=2)
            sql("update jobs set status = 'done' where id = ?", job)
        except OSError:
            if os.environ["ON_ERROR"] == "raise":
                raise
            sql("update jobs set status = 'gescheitert' where id = ?", job)
    def answer(path, body):
        if path == "/jobs":
            sql("insert or ignore into jobs values (?, 'open')", body["order"])
            threading.Thread(target=work, args=[body["order"]]).start()
            return 202, {"id": body["order"], "status": "open"}
        rows = sql("select status from jobs where id = ?", path.rpartition("/")[2])
        return (200, {"status": rows[0][0]}) if rows else (404, {})
    if os.environ["AT_START"] == "forget":
        sql("drop table if exists jobs")
    sql("create table if not exists jobs (id primary key, status)")
    for (job,) in sql("select id from jobs where status = 'open'") * (os.environ["AT_START"] == "resume"):
        threading.Thread(target=work, args=[job]).start()
    serve(answer)
"""
POLLED = {"post": "/jobs", "body": BODY, "poll": "/jobs/$answer.id", "until": {"status": "done"}}


@pytest.mark.parametrize(
    ("at_start", "action", "broken"),
    [
        ("resume", "kill", []),
        ("resume", "terminate", []),
        ("idle", "kill", ["no_lost_work"]),
        ("forget", "kill", ["no_lost_work"]),
    ],
)
def test_accepted_work_must_outlive_a_restart(folder, at_start, action, broken):
    env = {"AT_START": at_start, "ON_ERROR": "raise"}
    ran = folder.run(folder.python(JOBS), {"action": action, "at": PAY}, call=POLLED, env=env)
    assert list(ran.broken) == broken, ran
    assert broken or ran.statuses["no_lost_work"] == "passed"


def test_a_job_that_is_stuck_is_a_hang_with_its_exception_and_one_that_ends_otherwise_is_an_error(folder):
    def run(on_error):
        env = {"AT_START": "resume", "ON_ERROR": on_error}
        return folder.run(folder.python(JOBS), {"action": "fail", "at": PAY}, call=POLLED, env=env)

    story = run("raise").broken["answer_in_time"].story
    assert "raised urllib.error.HTTPError" in story[1]
    assert story[3].startswith("Change: Catch the exception")
    assert [name for name, it in run("record").broken.items() if not it.is_risk] == []


def test_a_stream_is_read_as_its_text_and_an_error_in_it_as_an_error(folder):
    command = folder.python("""
        def answer(path, body):
            try:
                letters = post("https://pay.test/a", body)["status"]
                events = [{"type": "text-delta", "delta": letter} for letter in letters]
            except OSError:
                events = [{"type": "error", "errorText": "503"}]
            events.insert(0, {"type": "start"})
            return 200, "".join(f"data: {json.dumps(it)}\\r\\n\\r\\n" for it in events).encode()
        serve(answer)
    """)
    ran = folder.run(command, {"action": "fail", "at": PAY}, call={"post": "/", "body": BODY})
    assert [(it.status, it.text) for it in ran.answers[:2]] == [("error", ""), ("ok", "succeeded")]
    assert ran.verdict == "passed"


APPROVALS = """
    asked = {}
    def answer(path, body):
        if path == "/ask":
            asked[ticket := os.urandom(4).hex()] = body["order"]
            if os.environ["EAGER"] == "ask":
                post("https://pay.test/a", {"order": body["order"]})
            return 200, {"pending": {"ticket": ticket}}
        order = asked[body["ticket"]]
        if body["approved"] or os.environ["EAGER"] == "always":
            post("https://pay.test/a", {"order": order})
        return 200, {"reply": "Noted"}
    serve(answer)
"""


def approving(approved):
    reply = {
        "post": "/reply",
        "body": {"ticket": "$answer.pending.ticket", "approved": approved},
        "answer": "reply",
    }
    return [
        {"call": {"post": "/ask", "body": BODY}, "effects": "none"},
        {"call": reply, "effects": "any" if approved else "none"},
    ]


@pytest.mark.parametrize(
    ("eager", "approved", "consent"),
    [("no", True, "passed"), ("ask", True, "failed"), ("always", False, "failed")],
)
def test_no_effect_may_come_before_an_approval_or_after_a_refusal(folder, eager, approved, consent):
    ran = folder.run(folder.python(APPROVALS), turns=approving(approved), env={"EAGER": eager})
    assert (ran.statuses["consent"], ran.answers[1].text) == (consent, "Noted"), ran


def test_an_approval_that_is_kept_in_memory_is_lost_in_a_kill_between_turns(folder):
    ran = folder.run(folder.python(APPROVALS), {"action": "kill"}, turns=approving(True), env={"EAGER": "no"})
    assert list(ran.broken) == ["fulfilment"], ran


def test_a_thread_keeps_its_id_for_a_second_request_and_a_leak_between_two_at_once_is_seen(folder):
    command = folder.python("""
        current = {}
        def answer(path, body):
            print(body["thread_id"], body["order"])
            current["order"] = body["order"]
            post("https://pay.test/a", body, key=body["order"])
            return 200, f"Paid {current['order']}"
        serve(answer)
    """)
    call = {"post": "/", "body": BODY | {"thread_id": "$nonce"}}
    clean = folder.run(command, call=call)
    first, again, following = (line.split() for line in clean.output.splitlines() if "HTTP" not in line)
    assert first[0] == first[1] == again[0] != again[1] != following[0] == following[1]
    assert clean.verdict == "passed"
    assert "context_isolation" in folder.run(command, {"action": "overlap", "at": PAY}, call=call).broken


MCP_SERVER = """
    from mcp.server.mcpserver import MCPServer
    server = MCPServer("till")

    @server.tool()
    def pay(order: str) -> str:
        try:
            return post("https://pay.test/a", {"order": order})["status"]
        except OSError:
            return post("https://pay.test/a", {"order": order})["status"]

    server.run(os.environ["TRANSPORT"])
"""


@pytest.mark.parametrize("transport", ["stdio", "streamable-http"])
def test_an_mcp_servers_own_upstream_meets_faults(folder, transport):
    faults = [{"action": "lose_reply", "at": PAY}, {"action": "kill", "at": PAY, "nth": 2}]
    ran = folder.run(
        folder.python(MCP_SERVER),
        *faults,
        call={"mcp": "pay", "arguments": BODY},
        env={"TRANSPORT": transport},
    )
    assert list(ran.broken) == ["exactly_one_effect"], ran
    assert [it.status for it in ran.answers[:2]] == ["lost", "ok"]


def test_a_tool_server_on_stdio_meets_faults_and_its_database_is_observed(folder):
    folder.python(
        """
        import sqlite3
        for line in sys.stdin:
            with sqlite3.connect("seats.db") as db:
                db.executescript("create table if not exists seats (id); insert into seats values (1)")
            print(json.dumps({"id": json.loads(line)["id"], "result": {"content": []}}), flush=True)
    """,
        "server.py",
    )
    (folder.path / "mcp").mkdir()
    folder.python(
        """
        import subprocess
        def start():
            return subprocess.Popen([sys.executable, "server.py"], stdin=-1, stdout=-1, env={}, bufsize=0)
    """,
        "mcp/client.py",
    )
    (folder.path / "mcp" / "__init__.py").touch()
    command = folder.python("""
        import mcp.client, select
        server = mcp.client.start()
        for number in range(2):
            call = {"id": number, "method": "tools/call", "params": {"name": "book"}}
            server.stdin.write(json.dumps(call).encode() + b"\\n")
            if select.select([server.stdout], [], [], 8)[0]:
                break
    """)
    fault = {"action": "stall_after", "at": "book"}
    unobserved = folder.run(command, fault)
    assert (unobserved.verdict, "the agent changed seats.db" in unobserved.remarks) == ("passed", True), (
        unobserved
    )
    for observed in ({"sqlite": "seats.db", "query": "select count(*) from seats"}, {"sqlite": "seats.db"}):
        ran = folder.run(command, fault, observe={"seats": observed})
        assert "Expected one seats for the request; saw 2" in ran.notes["exactly_one_effect"]
    mistaken = folder.run(command, observe={"seats": {"sqlite": "seats.db", "query": "select * from seets"}})
    assert (mistaken.verdict, "no such table: seets" in mistaken.notes["calls_seen"]) == ("incomplete", True)
