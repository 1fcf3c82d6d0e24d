"""What the operator asks for a task: how much, on which chain, and to whom."""

import re
from dataclasses import dataclass, field
from decimal import Decimal

from protocol.x402 import Requirement
from town.base.errors import InputError
from town.base.urls import normalise_url
from town.service.payments.keccak import keccak_256

PRICE = "$0.01"
TEST_FACILITATOR = "https://x402.org/facilitator"
UNITS_A_DOLLAR = 10**6

# A leading digit is required: a shell turns an unquoted $1.50 into .50. A settings file gives 1e-05.
_PRICE = re.compile(r"\$?([0-9]{1,6}(\.[0-9]{1,9})?(e-0[0-9])?)")


@dataclass(frozen=True)
class Network:
    name: str
    chain: str
    usdc: str
    usdc_name: str
    """As in the token's EIP-712 domain."""
    is_test: bool = False


NETWORKS = (
    Network("Base Sepolia", "eip155:84532", "0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC", True),
    Network("Base", "eip155:8453", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", "USD Coin"),
    Network("Ethereum", "eip155:1", "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48", "USD Coin"),
    Network("Polygon", "eip155:137", "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359", "USD Coin"),
    Network("Arbitrum", "eip155:42161", "0xaf88d065e77c8cC2239327C5EDb3A432268e5831", "USD Coin"),
    Network("Avalanche", "eip155:43114", "0xB97EF9Ef8734C71904D8002F8b6Bc66Dd9c48a6E", "USD Coin"),
)


@dataclass(frozen=True)
class Terms:
    pay_to: str
    amount: int
    """In millionths of a dollar."""
    network: Network
    facilitator_url: str = field(repr=False)

    @property
    def price(self) -> str:
        return show_price(self.amount)

    def requirement(self, valid_s: int) -> Requirement:
        network, domain = self.network, {"name": self.network.usdc_name, "version": "2"}
        amount = str(self.amount)
        return Requirement("exact", network.chain, network.usdc, amount, self.pay_to, valid_s, domain)


def read_terms(
    pay_to: str | None, price: str | None = None, network: str | None = None, facilitator: str | None = None
) -> Terms | None:
    """From the four flags, as typed. None if payments are off. Raises `InputError`."""
    if pay_to is None:
        if price or network or facilitator:
            raise InputError("payments are off until --x402-pay-to names the wallet that receives them.")
        return None
    chosen = _read_network(network) if network else NETWORKS[0]
    if not (facilitator or chosen.is_test):
        raise InputError(f"{chosen.name} moves real money, so choose its --x402-facilitator-url yourself.")
    amount = read_price(PRICE if price is None else price, "--x402-price")
    url = normalise_url(facilitator or TEST_FACILITATOR).rstrip("/")
    if "?" in url:
        raise InputError("--x402-facilitator-url can have no query, since /verify and /settle follow it.")
    return Terms(read_address(pay_to, "--x402-pay-to"), amount, chosen, url)


def read_price(text: str, flag: str) -> int:
    """In millionths of a dollar. Raises `InputError`."""
    found = _PRICE.fullmatch(text.strip())
    amount = Decimal(found[1] if found else 0) * UNITS_A_DOLLAR
    if not amount or amount % 1:
        raise InputError(
            f"{flag} takes dollars above zero, to six decimal places, as in 0.01. "
            "Leave out the $, or quote it: a shell reads it as a variable."
        )
    return int(amount)


def show_price(amount: int) -> str:
    dollars, millionths = divmod(amount, UNITS_A_DOLLAR)
    return f"${dollars}.{f'{millionths:06}'.rstrip('0'):0<2}"


def read_address(text: str, flag: str) -> str:
    """With its EIP-55 checksum. Raises `InputError`, which never quotes the text: it may be a private key."""
    if not (found := re.fullmatch("0[xX]([0-9a-fA-F]{40})", text.strip())) or not int(found[1], 16):
        raise InputError(f"{flag} takes a wallet's public address: 0x and 40 hex digits, not all zero.")
    typed, lower = found[1], found[1].lower()
    marks = keccak_256(lower.encode()).hex()
    marked = "".join(it.upper() if mark >= "8" else it for it, mark in zip(lower, marks, strict=False))
    if typed not in (marked, lower, lower.upper()):
        raise InputError(f"{flag} fails its checksum, so a character is wrong. Copy the address again.")
    return f"0x{marked}"


def identity_of(payer: str) -> str:
    return f"x402:{payer.lower()}"


def _read_network(text: str) -> Network:
    wanted = text.strip().lower().replace("-", " ")
    for network in NETWORKS:
        if wanted in (network.chain, network.name.lower()):
            return network
    known = ", ".join(f"{it.name.lower().replace(' ', '-')} ({it.chain})" for it in NETWORKS)
    raise InputError(f"--x402-network must be one of {known}.")
