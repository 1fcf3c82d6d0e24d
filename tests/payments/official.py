"""The official x402 facilitator and client, on a local chain. It runs in .venv-x402, not under pytest.

/verify and /settle are the facilitator's. The other routes let a test work the client and read the chain.
"""

import json
import logging
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from eth_account import Account
from web3 import Web3
from x402 import x402ClientSync, x402FacilitatorSync
from x402.http.clients import x402_requests
from x402.http.utils import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm import EthAccountSigner, FacilitatorWeb3Signer
from x402.mechanisms.evm.exact import register_exact_evm_client, register_exact_evm_facilitator
from x402.schemas import PaymentPayload, PaymentRequirements

USDC = "0x036CbD53842c5426634e7929541eC2318f3dCF7e"

logging.disable()
chain_url, compiled = sys.argv[1], json.load(sys.stdin)
chain, gas_payer, clients = Web3(Web3.HTTPProvider(chain_url)), Account.create(), {}
chain.provider.make_request("anvil_setCode", [USDC, "0x" + compiled["evm"]["deployedBytecode"]["object"]])
chain.provider.make_request("anvil_setBalance", [gas_payer.address, hex(10**20)])
token = chain.eth.contract(USDC, abi=compiled["abi"])
signer = FacilitatorWeb3Signer(gas_payer.key.hex(), chain_url)
facilitator = register_exact_evm_facilitator(x402FacilitatorSync(), signer, "eip155:84532")


def facilitating(act):
    def route(**body):
        payment = PaymentPayload.model_validate(body["paymentPayload"])
        answer = act(payment, PaymentRequirements.model_validate(body["paymentRequirements"]))
        return answer.model_dump(by_alias=True, exclude_none=True)

    return route


def wallet():
    account = Account.create()
    clients[account.address] = register_exact_evm_client(x402ClientSync(), EthAccountSigner(account))
    return account.address


def set_balance(address, units):
    slot = Web3.keccak(hexstr=f"{address[2:]:0>64}{0:064}").to_0x_hex()
    chain.provider.make_request("anvil_setStorageAt", [USDC, slot, f"0x{units:064x}"])


def transfers(address):
    logs = token.events.Transfer.get_logs(from_block=0, argument_filters={"from": address})
    return [[log.transactionHash.to_0x_hex(), log.args.to, log.args.value] for log in logs]


def sign(address, demand):
    payment = clients[address].create_payment_payload(decode_payment_required_header(demand))
    return encode_payment_signature_header(payment)


def pay(address, url, task):
    """Pay, and then send the paid request again."""
    with x402_requests(clients[address]) as session:
        answer = session.post(url, json=task)
        both = answer, session.send(answer.request)
    return [[it.status_code, it.json(), it.headers.get("PAYMENT-RESPONSE")] for it in both]


ROUTES = {
    "/verify": facilitating(facilitator.verify),
    "/settle": facilitating(facilitator.settle),
    "/balance": lambda address: token.functions.balanceOf(address).call(),
    **{f"/{route.__name__}": route for route in (wallet, set_balance, transfers, sign, pay)},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = json.dumps(ROUTES[self.path](**fields)).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 128
with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
