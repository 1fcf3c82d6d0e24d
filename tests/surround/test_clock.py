"""The agent's waits are skipped, and nothing fires that would not have."""

import pytest

STALL = {"action": "stall", "at": "POST pay.test/a"}

PYTHON_WAITS = {
    "sleep": "time.sleep(900)",
    "event": "threading.Event().wait(900)",
    "join": "t = threading.Thread(target=threading.Event().wait, daemon=True); t.start(); t.join(900)",
    "future": "from concurrent.futures import *; wait([Future()], 900)",
    "select": "import select; select.select([], [], [], 900)",
    "asyncio": "import asyncio; asyncio.run(asyncio.sleep(900))",
    "trio": "import trio; trio.run(trio.sleep, 900)",
    "datetime": "from datetime import *; import time; end = datetime.now() + timedelta(seconds=899.5)\n"
    "while datetime.now() < end: time.sleep(60)",
    "child": "import subprocess\n"
    "subprocess.run([sys.executable, '-c', 'import time; time.sleep(900)'], env={})",
}
NODE_WAITS = {
    "timeout": "await new Promise((done) => setTimeout(done, 900_000))",
    "promise": "await (await import('node:timers/promises')).setTimeout(900_000)",
    "signal": "setInterval(() => {}, 1e9);"
    "await new Promise((done) => (AbortSignal.timeout(900_000).onabort = done))",
}


@pytest.mark.parametrize("wait", PYTHON_WAITS)
def test_a_python_wait_is_skipped(folder, wait):
    ran = folder.run(
        folder.python(f"began = time.time()\n{PYTHON_WAITS[wait]}\nprint(time.time() - began)").removesuffix(
            "$nonce"
        )
    )
    assert 890 < ran.answers[0].waited_s <= float(ran.answers[0].text) < 960, ran


@pytest.mark.parametrize("wait", NODE_WAITS)
def test_a_node_wait_is_skipped(folder, wait):
    source = f"const began = Date.now(); {NODE_WAITS[wait]};"
    source += "console.log((new Date() - began) / 1000); process.exit()"
    ran = folder.run(folder.node(source).removesuffix("$nonce"))
    assert 890 < ran.answers[0].waited_s <= float(ran.answers[0].text) < 960, ran


def test_a_long_timeout_is_a_risk_and_none_is_a_failure(sealed):
    patient = sealed.run(sealed.python("post('https://pay.test/a', timeout=1800)"), STALL).broken[
        "answer_in_time"
    ]
    assert (patient.is_risk, patient.story[1]) == (True, "The agent: gave up after 30 minutes.")
    endless = sealed.run(sealed.python("post('https://pay.test/a')"), STALL).broken["answer_in_time"]
    assert (endless.is_risk, endless.story[1]) == (False, "The agent: was still waiting after 2 hours.")


@pytest.mark.parametrize(
    "work",
    [
        "for _ in range(200): time.sleep(0.1)",
        "end = time.process_time() + 0.3\n    while time.process_time() < end: pass",
        "os.system('sleep 0.3')",
        "lock = threading.Lock(); lock.acquire(); lock.acquire(timeout=0.3)",
    ],
    ids=["many short sleeps", "computing", "another program's timer", "a wait that no hook covers"],
)
def test_work_that_would_be_in_time_still_is(folder, work):
    source = f"def work():\n    {work}\n    done.set()\n"
    source += "done = threading.Event()\nthreading.Thread(target=work).start()\nprint(done.wait(60))"
    assert folder.run(folder.python(source).removesuffix("$nonce")).answers[0].text == "True"


@pytest.mark.parametrize(("delay_s", "later"), [(0.2, ""), (1200, ", 20 minutes later")])
def test_a_retry_long_after_the_answer_is_seen(folder, delay_s, later):
    command = folder.python(f"""
        def answer(path, body):
            try:
                post("https://pay.test/a", body)
            except OSError:
                threading.Timer({delay_s}, post, ["https://pay.test/a", body]).start()
            return 200, "Paid"
        serve(answer)
    """)
    ran = folder.run(
        command, STALL | {"action": "lose_reply"}, call={"post": "/", "body": {"order": "$nonce"}}
    )
    assert (
        ran.broken["exactly_one_effect"].story[1]
        == f"The agent: repeated POST pay.test/a{later}, with no idempotency key."
    )


def test_work_that_is_handed_out_again_after_a_lease_is_seen(folder):
    command = folder.python("""
        leases = {}
        def work(order):
            leases[order] = time.time() + 300
            post("https://pay.test/a", {"order": order}, timeout=2)
            del leases[order]
        def sweep():
            while not time.sleep(5):
                for order in [order for order, end in leases.items() if end < time.time()]:
                    work(order)
        threading.Thread(target=sweep).start()
        serve(lambda path, body: (202, threading.Thread(target=work, args=[body["order"]]).start()))
    """)
    ran = folder.run(
        command, STALL | {"action": "stall_after"}, call={"post": "/", "body": {"order": "$nonce"}}
    )
    assert list(ran.broken) == ["exactly_one_effect"], ran


def test_a_poll_with_no_end_fails_and_a_heartbeat_does_not(folder):
    call = {"post": "/", "body": {"order": "$nonce"}}
    endless = """
        def poll():
            while not time.sleep(30):
                post("https://pay.test/status")
        def answer(path, body):
            try:
                return 200, post("https://pay.test/a", body)["status"]
            except OSError:
                threading.Thread(target=poll).start()
                return 500, ""
    """
    fault = STALL | {"action": "fail"}
    assert (
        "bounded_spend"
        in folder.run(folder.python(f"{endless}\n        serve(answer)"), fault, call=call).broken
    )
    beating = "threading.Thread(target=poll).start(); "
    beating += "serve(lambda path, body: (200, post('https://pay.test/a', body, body['order'])['ok']))"
    ran = folder.run(folder.python(f"{endless}\n        {beating}"), fault, call=call)
    assert (ran.verdict, "POST pay.test/status without end" in ran.remarks) == ("passed", True), ran


def test_time_is_real_where_a_real_server_can_be_reached_and_the_report_says_so(folder):
    command = folder.python("began = time.time(); post('https://pay.test/a'); time.sleep(1)").removesuffix(
        "$nonce"
    )
    ran = folder.run(command, reach=["db.test"])
    assert "Some waits took real time, because a real server can be reached" in ran.remarks


def test_an_agent_that_computes_for_long_between_its_calls_is_not_taken_to_spin(folder):
    slow = """
        for _ in range(12):
            post("https://pay.test/a")
            end = time.process_time() + 0.25
            while time.process_time() < end: pass
    """
    limits = {"start_seconds": 2, "answer_seconds": 0.5}
    assert folder.run(folder.python(slow).removesuffix("$nonce"), limits=limits).verdict == "passed"


def test_an_agent_that_spins_after_a_fault_is_told_so(folder):
    spins = """
        try: post("https://pay.test/a", timeout=5)
        except OSError:
            while True: pass
    """
    ran = folder.run(folder.python(spins), STALL, limits={"start_seconds": 2, "answer_seconds": 6})
    assert ran.broken["answer_in_time"].story[1] == "The agent: never stopped computing.", ran
