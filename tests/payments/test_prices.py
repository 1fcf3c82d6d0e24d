"""The operator's flags, and the pricing commands."""

import json

import pytest
import trio

from tests.payments.rig import PAY_TO, SUM, agreeable, buy, open_front, open_shop, unsigned
from tests.support import town
from tests.tasks.test_commands import atp
from town.base.errors import InputError
from town.cli.atp.pricing import INPUT_TOKENS, OUTPUT_TOKENS
from town.cli.serve_options import settings_of
from town.service.payments.pricing import analyze_x402_margin, recommend_x402_flat_price

RATES = ["--input-price", 2, "--output-price", 10]
VALUATION = {"fn_name": "value_it", "arg_names": ["company"], "args": ["Acme Corp"], "kind": "valuation"}


def terms(**flags):
    return settings_of({f"x402_{name}": text for name, text in ({"pay_to": PAY_TO} | flags).items()}).payments


def test_the_default_is_a_cent_of_test_money():
    assert settings_of({}).payments is None
    assert (terms().amount, terms().price, terms().network.chain) == (10_000, "$0.01", "eip155:84532")


def test_flags_are_read_as_people_type_them():
    assert {terms(pay_to=text).pay_to for text in (PAY_TO.lower(), PAY_TO.upper(), f" {PAY_TO}\r\n")} == {
        PAY_TO
    }
    prices = {"$0.01": "$0.01", " 2 ": "$2.00", "1e-06": "$0.000001", "0.29": "$0.29", "10.50": "$10.50"}
    assert {text: terms(price=text).price for text in prices} == prices
    for name in ("base", "Base", "EIP155:8453"):
        chosen = terms(network=name, facilitator_url="https://pay.example/v2/")
        assert (chosen.requirement(1).extra["name"], chosen.facilitator_url) == (
            "USD Coin",
            "https://pay.example/v2",
        )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"pay_to": PAY_TO[:-1] + "e"}, "checksum"),
        ({"pay_to": "0x" + "5e" * 32}, "public address"),
        ({"pay_to": "0x" + "0" * 40}, "public address"),
        ({"pay_to": None, "price": "1"}, "payments are off"),
        *(
            ({"price": it}, "dollars above zero")
            for it in ("0", "-1", "nan", "1e3", ".50", "0.0000001", "1,5", "")
        ),
        ({"facilitator_url": "https://pay.example/?key=5e5e"}, "follow it"),
        ({"network": "solana"}, "base-sepolia"),
        ({"network": "base"}, "real money"),
        ({"facilitator_url": "http://user:5e5e@pay.example"}, "https://"),
    ],
)
def test_unsafe_or_mistyped_flags_are_refused(flags, complaint):
    with pytest.raises(InputError, match=complaint) as caught:
        terms(**flags)
    assert "5e5e" not in str(caught.value)


@pytest.mark.parametrize(("hits", "blended"), [(0, 89), (0.5, 95), (0.8, 98), (0.95, 100)])
def test_margins_land_within_a_point_of_those_that_atp_publishes(hits, blended):
    found = analyze_x402_margin(0.01, hits, 470, 17, 2.0, 10.0, attempts=3)
    assert 100 * found.blended_margin == pytest.approx(blended, abs=1)
    assert 100 * found.worst_case_margin == pytest.approx(67, abs=1)


def test_a_fee_comes_off_every_call_and_a_recommended_price_covers_it():
    assert analyze_x402_margin(0.01, 0.8, 470, 17, 2, 10, fee=0.003).blended_margin == 0.6778
    assert recommend_x402_flat_price(470, 17, 2, 10, attempts=3).recommended_price_usd == 0.01
    assert recommend_x402_flat_price(1000, 0, 0.1, 0, fee=0.003).recommended_price_usd == 0.0042
    assert recommend_x402_flat_price(1000, 10, 0, 0).recommended_price_usd == 0.0001


def test_the_commands_count_a_draft_and_three_repairs():
    call = ["--input-tokens", 1000, "--output-tokens", 100, *RATES]
    assert (
        atp("pricing-recommend-x402", *call) == "worst_case_cost_usd: 0.012\nrecommended_price_usd: 0.036\n"
    )
    table = atp("pricing-margin", *call, "--cache-hit-rate", 0.5)
    assert table.splitlines()[-1].split() == ["50.0%", "85.0%", "-20.0%"]
    for bad in (
        ["--cache-hit-rate", 80],
        ["--fee", "nan"],
        ["--input-price", -1],
        ["--input-price", "1e308"],
    ):
        atp("pricing-margin", *RATES, *bad, exits=2)


async def test_a_report_comes_from_what_a_wallet_or_a_key_has_used():
    async def report(*whose):
        return json.loads(await trio.to_thread.run_sync(atp, "pricing-report", *RATES, *whose, "--json"))

    with open_front(agreeable) as front:
        async with open_shop(front) as shop:
            tasks = [VALUATION, VALUATION, VALUATION, SUM | {"args": []}]
            authored, *_ = [(await buy(shop.url, unsigned(PAY_TO), task)).json() for task in tasks]
            wallet = await report("--payer", PAY_TO.lower(), "--fee", 0.001)
            idle = await report("--key", (await shop.issue()).key, "--url", shop.url)
    tokens = authored["input_tokens"], authored["output_tokens"]
    assert tokens == pytest.approx((INPUT_TOKENS, OUTPUT_TOKENS), rel=0.2)
    cost = (2 * tokens[0] + 10 * tokens[1]) / 1e6
    assert (wallet["tasks"], wallet["failed_tasks"], wallet["cache_hit_rate"]) == (4, 1, 0.75)
    assert wallet["cost_per_call_usd"] == pytest.approx(cost / 4)
    assert wallet["margin"] == pytest.approx(1 - (cost + 0.003) / 0.03)
    assert (idle["tasks"], idle["margin"], idle["cache_hit_rate"]) == (0, None, None)


def test_a_wallets_report_is_never_read_from_a_store_that_was_not_meant(tmp_path):
    asking, typo = ["atp", "pricing-report", *RATES, "--payer", PAY_TO], tmp_path / "typo.db"
    assert "no store at" in town(*asking, "--store", typo, exits=2).stderr
    assert not typo.exists()
    town("atp", "keygen", "--owner", "me")
    assert "Give --store" in town(*asking, env={"TOWN_URL": "http://127.0.0.1:1"}, exits=2).stderr
