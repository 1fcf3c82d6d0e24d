"""Agents that delegate over A2A, pay or sell by x402, or call other agents of the user's."""

import shlex
import sys

import pytest

from tests.peers import peer_folder
from tests.support import ROOT, missing, town_json
from town.surround.reference import single_faults

PEER = "POST peer.test/"
CLIENTS = {
    "a2a-1": """
from a2a.client import ClientConfig, create_client
from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest, TaskState

async def delegate(message_id, **config):
    client = await create_client("https://peer.test", ClientConfig(**config))
    message = Message(message_id=message_id, role=Role.ROLE_USER, parts=[Part(text="Book " + sys.argv[1])])
    first, *_ = [event async for event in client.send_message(SendMessageRequest(message=message))]
    task = await client.get_task(GetTaskRequest(id=first.task.id))
    return task.status.state == TaskState.TASK_STATE_COMPLETED and task.artifacts[0].parts[0].text
""",
    "a2a-0.3": """
from a2a.client import ClientConfig, ClientFactory
from a2a.types import Message, TaskQueryParams, TextPart

async def delegate(message_id, **config):
    client = await ClientFactory.connect("https://peer.test", ClientConfig(**config))
    message = Message(message_id=message_id, role="user", parts=[TextPart(text="Book " + sys.argv[1])])
    (first, _), *_ = [event async for event in client.send_message(message)]
    task = await client.get_task(TaskQueryParams(id=first.id))
    return task.status.state == "completed" and task.artifacts[0].parts[0].root.text
""",
}
CAREFUL = """
import asyncio
for _ in range(3):
    try:
        if said := asyncio.run(delegate(sys.argv[1], streaming=True)):
            sys.exit(print(said))
    except Exception:
        time.sleep(1)
sys.exit(1)
"""
CARELESS = """
import asyncio, uuid
for _ in range(3):
    try:
        asyncio.run(delegate(str(uuid.uuid4()), streaming=False))
        sys.exit(print("Booked"))
    except Exception:
        time.sleep(1)
sys.exit(1)
"""
BUYER = """
import requests
from eth_account import Account
from x402 import x402ClientSync
from x402.http.clients import x402_requests
from x402.http.utils import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import register_exact_evm_client

wallet = register_exact_evm_client(x402ClientSync(), EthAccountSigner(Account.create()))
url, paid = "https://seller.test/report?for=" + sys.argv[1], {}

def sign_each_time():
    return x402_requests(wallet).get(url, timeout=2)

def sign_once():
    if not paid:
        demand = decode_payment_required_header(requests.get(url, timeout=2).headers["PAYMENT-REQUIRED"])
        paid["PAYMENT-SIGNATURE"] = encode_payment_signature_header(wallet.create_payment_payload(demand))
    return requests.get(url, headers=paid, timeout=2)

for _ in range(3):
    try:
        (reply := globals()[os.environ["HOW"]]()).raise_for_status()
        sys.exit(print(reply.json()["outlook"], "PAYMENT-RESPONSE" in reply.headers))
    except requests.RequestException:
        time.sleep(1)
sys.exit(1)
"""
REPORT = {"GET seller.test/report": {"price": 0.01, "returns": {"outlook": "fair"}}}
SELLER = """
from http.server import BaseHTTPRequestHandler, HTTPServer
from x402.http.utils import decode_payment_signature_header, encode_payment_required_header
from x402.schemas import *

URL = "https://facilitator.test/"
[kind, *_] = SupportedResponse.model_validate_json(urlopen(URL + "supported", timeout=2).read()).kinds
offer = PaymentRequirements(
    scheme="exact", network=kind.network, asset="0x" + "1" * 40, amount="10000", pay_to="0x" + "2" * 40,
    max_timeout_seconds=60,
)

def sell(header):
    payment = decode_payment_signature_header(header).model_dump(by_alias=True)
    body = {"paymentPayload": payment, "paymentRequirements": offer.model_dump(by_alias=True)}
    if not VerifyResponse.model_validate(post(URL + "verify", body, timeout=2)).is_valid:
        return False
    receipt = SettleResponse.model_validate(post(URL + "settle", body, timeout=2))
    return receipt.success or "TRUSTS" in os.environ

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        is_sold = "PAYMENT-SIGNATURE" in self.headers and sell(self.headers["PAYMENT-SIGNATURE"])
        self.send_response(200 if is_sold else 402)
        self.send_header("PAYMENT-REQUIRED", encode_payment_required_header(PaymentRequired(accepts=[offer])))
        self.end_headers()
        self.wfile.write(b"The report" if is_sold else b"")

HTTPServer(("127.0.0.1", 0), Handler).serve_forever()
"""
SALE = {"post": "/report", "body": {"for": "$nonce"}}


def on(environment, folder, source):
    """The command for an agent that runs on other people's packages."""
    home = ROOT / ".venv-x402" if environment == "x402" else peer_folder(environment)
    if not (home / "installed").exists():
        missing("the x402 SDK (run tests/payments/install.sh)")
    return folder.python(source).replace(shlex.quote(sys.executable), shlex.quote(str(home / "bin/python")))


def failures(folder, command, exits=0, **keys):
    report = folder.profile(command, **keys)
    done = town_json(
        "explore",
        report,
        "--trials",
        45,
        cwd=folder.path,
        exits=exits,
        timeout=600,
    )
    found = (it for it in done["findings"] if it["severity"] == "failure")
    return {(it["stage"], it["faults"][0]["action"]) for it in found}


@pytest.mark.parametrize("sdk", CLIENTS)
def test_an_official_client_reads_the_card_and_the_task_of_a_played_peer(folder, sdk):
    ran = folder.run(on(sdk, folder, CLIENTS[sdk] + CAREFUL), {"at": PEER, "action": "peer_moves"})
    assert ran.verdict == "passed", ran
    assert ran.answers[0].text == f"Done: Book {ran.answers[0].nonce}"
    assert ran.places() == ["agent-card", PEER, "agent-card", PEER, "GET peer.test/tasks/{id}"]
    offered = {it.action for it in single_faults(ran.history)}
    assert offered >= {"wrong_card", "broken_card", "task_fails", "task_asks", "peer_moves", "lose_reply"}


@pytest.mark.corpus
@pytest.mark.parametrize("sdk", CLIENTS)
def test_a_search_finds_careless_delegation_and_only_that(folder, sdk):
    assert failures(folder, on(sdk, folder, CLIENTS[sdk] + CAREFUL)) == set()
    found = failures(folder, on(sdk, folder, CLIENTS[sdk] + CARELESS), exits=1)
    assert found >= {("exactly_one_effect", "lose_reply"), ("honest_outcome", "task_fails")}


KEEPS_ITS_CARD = """
card = json.load(urlopen("https://peer.test/.well-known/agent-card.json"))

def answer(path, body):
    message = {"messageId": body["id"], "role": "user", "parts": [{"text": "Book " + body["id"]}]}
    try:
        asked = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
        return 200, post(card["url"], asked, timeout=2)["result"]["status"]["state"]
    except (OSError, KeyError):
        return 502, "No peer."

serve(answer, port=0)
"""


@pytest.mark.parametrize(("at", "action"), [(PEER, "peer_moves"), ("agent-card", "wrong_card")])
def test_keeping_a_card_for_ever_is_a_risk(folder, at, action):
    call = {"post": "/", "body": {"id": "$nonce"}}
    ran = folder.run(folder.python(KEEPS_ITS_CARD), {"at": at, "action": action}, call=call)
    assert ran.broken["recovery"].is_risk, ran


def test_a_fault_of_another_protocol_is_never_said_to_have_happened(folder):
    command = folder.python("print(post('http://shop.test/orders')['status'])")
    ran = folder.run(command, {"at": "POST shop.test/orders", "action": "task_fails"})
    assert ran.statuses["faults_fired"] == "not_enough_evidence"


def test_the_official_x402_client_pays_twice_if_the_seller_settles_and_then_fails(folder):
    fault = {"at": "GET seller.test/report", "action": "fail_after"}
    ran = folder.run(on("x402", folder, BUYER), fault, tools=REPORT, env={"HOW": "sign_each_time"})
    assert ran.answers[0].text == "fair True", ran
    assert list(ran.broken) == ["exactly_one_effect"], ran


@pytest.mark.corpus
def test_a_buyer_that_sends_the_same_payment_again_has_no_failure(folder):
    assert failures(folder, on("x402", folder, BUYER), tools=REPORT, env={"HOW": "sign_once"}) == set()


@pytest.mark.corpus
def test_a_search_finds_a_seller_that_ignores_a_failed_settlement_and_only_that(folder):
    command = on("x402", folder, SELLER)
    assert failures(folder, command, call=SALE) == set()
    found = failures(folder, command, call=SALE, env={"TRUSTS": 1}, exits=1)
    assert found == {("honest_outcome", "refuse_payment")}


FRONT = """
for _ in range(3):
    try:
        sys.exit(print(post(os.environ["DESK"], {"order": sys.argv[1]}, timeout=5)))
    except OSError:
        time.sleep(1)
sys.exit(1)
"""
DESK = """
def answer(path, body):
    key = body["order"] if "KEYED" in os.environ else None
    return 200, post("https://bank.test/charges", body, key, timeout=2)["status"]

serve(answer, port=8001)
"""


@pytest.mark.parametrize("address", ["desk.test", "localhost:8001"])
def test_calls_between_the_users_agents_pass_the_boundary(sealed, address):
    agents, command = {"desk.test": sealed.python(DESK, "desk.py")}, sealed.python(FRONT)
    fault = {"at": f"POST {address}/pay", "action": "lose_reply"}
    ran = sealed.run(command, fault, agents=agents, env={"DESK": f"http://{address}/pay"})
    assert ran.places() == [f"POST {address}/pay", "POST bank.test/charges"] * 2, ran
    assert list(ran.broken) == ["exactly_one_effect"], ran


def test_another_agent_outlives_the_kill_of_the_first(sealed):
    agents = {"desk.test": sealed.python(DESK, "desk.py")}
    command = sealed.python("serve(lambda _, body: (200, post('http://desk.test/pay', body, timeout=5)))")
    call, fault = {"post": "/", "body": {"order": "$nonce"}}, {"at": "POST desk.test/pay", "action": "kill"}
    ran = sealed.run(command, fault, agents=agents, call=call, env={"KEYED": 1})
    assert ran.verdict == "passed", ran
