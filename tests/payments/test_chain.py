"""Real settlement: the official client and facilitator, and a token on a local chain."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx2
import pytest
import trio

from tests.payments.rig import (
    PATH,
    PAY_TO,
    SUM,
    Stall,
    buy,
    buy_until_known,
    decoded,
    error_of,
    lose_answer,
    lose_request,
    open_front,
    open_shop,
    receipt_of,
)
from tests.support import ROOT, TOWN, missing, program, serving, wait_for
from tests.tasks.nodes import LOAD, gather, until

HERE = Path(__file__).parent
CHAIN, PYTHON = ROOT / ".venv-chain", ROOT / ".venv-x402/bin/python"
PRICE = 10_000


class Official:
    def __init__(self, client):
        self._client = client

    def __call__(self, route, body=None, **fields):
        return self._client.post(f"/{route}", json=body or fields).json()

    def wallet(self, units=5 * PRICE):
        self("set_balance", address=(address := self("wallet")), units=units)
        return address

    async def sign(self, address, url):
        return self("sign", address=address, demand=(await buy(url)).headers["Payment-Required"])

    def charges(self, address):
        return [(to, units) for _, to, units in self("transfers", address=address)]


def compile_token():
    request = {
        "language": "Solidity",
        "sources": {"Token.sol": {"content": (HERE / "Token.sol").read_text()}},
        "settings": {"outputSelection": {"*": {"*": ["abi", "evm.deployedBytecode.object"]}}},
    }
    script = "console.log(require('solc').compile(process.argv[1]))"
    output = json.loads(
        subprocess.check_output([program("node"), "-e", script, json.dumps(request)], cwd=CHAIN)
    )
    assert "contracts" in output, output
    return json.dumps(output["contracts"]["Token.sol"]["Token"])


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    if not (CHAIN / "anvil").exists() or not PYTHON.exists():
        missing("anvil or x402 (run tests/evidence/install.sh and tests/payments/install.sh)")
    folder = tmp_path_factory.mktemp("chain")
    log, token = folder / "anvil.log", folder / "token.json"
    token.write_text(compile_token())
    with ExitStack() as stack:
        enter = stack.enter_context
        argv = [CHAIN / "anvil", "--host", "127.0.0.1", "--port", "0", "--chain-id", "84532"]
        stack.callback(enter(subprocess.Popen(argv, stdout=enter(log.open("w")))).kill)
        address = wait_for(lambda: log.read_text().partition("Listening on ")[2].strip()).split()[0]
        argv = [PYTHON, HERE / "official.py", f"http://{address}"]
        peer = enter(serving(*argv, stdin=enter(token.open()), env={"no_proxy": "*"}))
        yield Official(enter(httpx2.Client(base_url=peer.url, timeout=120, trust_env=False)))


@pytest.fixture
def front(official):
    with open_front(official) as front:
        yield front


async def test_the_official_client_pays_and_the_balance_moves_once(official, front):
    payer, takings = official.wallet(), official("balance", address=PAY_TO)
    task = {"fn_name": "value_it", "arg_names": ["company"], "args": ["Acme Corp"], "kind": "valuation"}
    async with open_shop(front) as shop:
        order = {"address": payer, "url": shop.url + PATH, "task": task}
        paid, again = await trio.to_thread.run_sync(official, "pay", order)
    status, result, receipt = paid
    assert (status, round(result["value"]), again) == (200, 1000, paid)
    ((transaction, to, units),) = official("transfers", address=payer)
    assert (to, units) == (PAY_TO, PRICE)
    assert decoded(receipt) == {
        "success": True,
        "transaction": transaction,
        "network": "eip155:84532",
        "payer": payer,
    }
    assert official("balance", address=payer) == 4 * PRICE
    assert official("balance", address=PAY_TO) == takings + PRICE
    assert shop.runs == [f"x402:{payer.lower()}"]


async def test_one_payment_sent_many_times_to_two_nodes_buys_one_run(official, front):
    payer = official.wallet()
    async with open_shop(front) as one, open_shop(front) as two:
        payment = await official.sign(payer, one.url)
        answers = await gather(buy(shop.url, payment) for shop in [one, two] * 8)
        answers.append(await buy(two.url, payment))
    assert {(it.status_code, it.json()["value"], it.headers["Payment-Response"]) for it in answers} == {
        (200, 5, answers[0].headers["Payment-Response"])
    }
    assert (len(one.runs + two.runs), front.calls["settle", payer]) == (1, 1)
    assert official.charges(payer) == [(PAY_TO, PRICE)]


async def test_what_settling_makes_public_does_not_collect_the_result(official, front):
    payer = official.wallet()
    async with open_shop(front) as shop:
        payment = await official.sign(payer, shop.url)
        assert (await buy(shop.url, payment)).json()["value"] == 5
        # The facilitator's copy holds all that reaches the chain.
        public = front.bodies[-1]["paymentPayload"]
        bare = await buy(shop.url, public)
        (terms,) = (await buy(shop.url)).json()["accepts"]
        dressed = await buy(shop.url, public | {"accepted": terms})
        assert [error_of(bare), error_of(dressed)] == ["bad_payment", "payment_reused"]
        assert "Copy `accepted` whole" in bare.text
        assert (await buy(shop.url, payment)).json()["value"] == 5
    assert official.charges(payer) == [(PAY_TO, PRICE)]


async def test_what_the_chain_would_refuse_runs_nothing_and_a_failed_task_is_free(official, front):
    payer, broke = official.wallet(), official.wallet(PRICE - 1)
    async with open_shop(front) as shop:
        altered, borrowed = [decoded(await official.sign(payer, shop.url)) for _ in range(2)]
        altered["payload"]["authorization"]["nonce"] = "0x" + "1" * 64
        borrowed["payload"]["authorization"]["from"] = official.wallet()
        for payment, word in [
            (altered, "signature"),
            (borrowed, "signature"),
            (await official.sign(broke, shop.url), "insufficient"),
        ]:
            refused = await buy(shop.url, payment)
            assert refused.status_code == 402
            assert word in decoded(refused.headers["Payment-Required"])["error"]
        assert shop.runs == []
        failed = await buy(shop.url, await official.sign(payer, shop.url), SUM | {"args": [1, "a"]})
    assert error_of(failed) == "task_failed"
    assert official.charges(payer) == official.charges(broke) == []


async def test_a_wallet_emptied_during_the_task_gets_no_result(official, front):
    payer = official.wallet()
    front.plans["settle", payer] = [lambda real: official("set_balance", address=payer, units=0) or real()]
    async with open_shop(front) as shop:
        refused = await buy(shop.url, await official.sign(payer, shop.url))
    assert (refused.status_code, receipt_of(refused)["success"]) == (402, False)
    assert "value" not in refused.json()
    assert official.charges(payer) == []


@pytest.mark.parametrize("fault", [lose_request, lose_answer])
async def test_a_broken_call_to_settle_is_ridden_out_with_one_charge(official, front, fault):
    payer = official.wallet()
    front.plans["settle", payer] = [fault]
    async with open_shop(front) as shop:
        answer = await buy(shop.url, await official.sign(payer, shop.url))
    assert (answer.status_code, receipt_of(answer)["success"]) == (200, True)
    assert official.charges(payer) == [(PAY_TO, PRICE)]


def pause(daemon, home):
    """Between two writes: a process stopped inside one would keep SQLite's lock from every other."""
    while True:
        daemon.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
        with closing(sqlite3.connect(home / "town.db", timeout=1)) as db, suppress(sqlite3.OperationalError):
            db.execute("BEGIN IMMEDIATE")
            return
        daemon.send_signal(signal.SIGCONT)
        time.sleep(0.05)


async def test_a_daemon_killed_or_paused_at_any_point_charges_once(official, front, town_home):
    def stalls():
        return {
            "running": ("fetch", Stall()),
            "ran": ("settle", Stall(then=lose_request)),
            "settled": ("settle", Stall(after=True)),
            "verified": ("verify", Stall(after=True)),
        }

    async def start(daemon, point, route=None, stall=None):
        payer = official.wallet()
        task = {"fn_name": "get", "source": LOAD, "args": [f"{front.url}/{payer}"], "timeout_s": 60}
        orders[daemon, point] = payer, (payment := await official.sign(payer, daemon.url)), task

        async def send():
            with suppress(httpx2.TransportError):
                first[daemon, point] = await buy(daemon.url, payment, task)

        if stall:
            front.plans[route, payer] = [stall]
            held.append(stall)
        nursery.start_soon(send)
        await until(stall.reached.is_set if stall else lambda: (daemon, point) in first)

    orders, first, held = {}, {}, []
    flags = ["--x402-pay-to", PAY_TO, "--x402-facilitator-url", front.url, "--fetch-origin", front.url]
    argv = [*TOWN, "serve", "--port", 0, "--workers", 1, *flags]
    with serving(*argv) as killed, serving(*argv) as paused:
        async with open_shop(front, fetch_origins=(front.url,)) as other, trio.open_nursery() as nursery:
            try:
                for daemon, stop in ((killed, killed.kill), (paused, lambda: pause(paused, town_home))):
                    await start(daemon, "answered")
                    for point, step in stalls().items():
                        await start(daemon, point, *step)
                    await trio.to_thread.run_sync(stop)
                retries = await gather(buy_until_known(other.url, *order[1:]) for order in orders.values())
            finally:
                for stall in held:
                    stall.go.set()
                paused.send_signal(signal.SIGCONT)
    for ((daemon, point), (payer, *_)), retry in zip(orders.items(), retries, strict=True):
        assert (retry.status_code, retry.json()["value"], receipt_of(retry)["success"]) == (200, 7, True), (
            point
        )
        assert official.charges(payer) == [(PAY_TO, PRICE)], point
        assert other.runs.count(f"x402:{payer.lower()}") == (point in ("verified", "running")), point
        if daemon is paused or point == "answered":
            late = first[daemon, point]
            # On a slow machine, the pause outlasts the call to verify.
            timed_out = (point, error_of(late)) == ("verified", "facilitator_failed")
            assert timed_out or late.json() == retry.json(), point
        else:
            assert (daemon, point) not in first
