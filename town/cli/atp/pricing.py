"""Choosing a price for paid tasks, and checking it against what they cost."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from town.base.errors import InputError
from town.cli.atp.reach import call, daemon_url, url_option
from town.cli.options import json_option, stacked
from town.cli.output import print_json, print_table, say
from town.cli.serve_options import Amount, settings_of, store_option

if TYPE_CHECKING:
    from protocol.tasks import Usage

# What mock:v1 counts for a valuation, rounded up.
INPUT_TOKENS, OUTPUT_TOKENS = 550, 60
_HIT_RATES = (0.0, 0.5, 0.8, 0.95)
_USD = Amount("usd", zero=True, most=1e6)
_TOKENS = click.IntRange(0, 10**8)

_rate_options = stacked(
    click.option("--input-price", type=_USD, required=True, help="Dollars for a million tokens read."),
    click.option("--output-price", type=_USD, required=True, help="And for a million written."),
    click.option("--fee", type=_USD, default=0.0, help="What the facilitator takes for each settlement."),
)
_call_options = stacked(
    click.option("--input-tokens", type=_TOKENS, default=INPUT_TOKENS, show_default=True, help="Each call."),
    click.option(
        "--output-tokens", type=_TOKENS, default=OUTPUT_TOKENS, show_default=True, help="Each call."
    ),
    click.option(
        "--attempts",
        type=click.IntRange(1, 100),
        help="Model calls at worst. Default: a draft and its repairs.",
    ),
)
_price_option = click.option(
    "--price", default="0.01", show_default=True, metavar="USD", help="For each task."
)


@click.command(
    "pricing-recommend-x402",
    epilog="Example: town atp pricing-recommend-x402 --input-price 2 --output-price 10",
)
@_rate_options
@_call_options
@click.option(
    "--safety-margin",
    type=Amount("times", zero=False, most=1000),
    default=3.0,
    show_default=True,
    help="How many times the price covers the worst case.",
)
@json_option
def recommend(as_json: bool, **inputs: Any) -> None:
    """Work out a flat price that covers a task which needs every repair."""
    from town.service.payments.pricing import ATTEMPTS, recommend_x402_flat_price

    inputs["attempts"] = inputs["attempts"] or ATTEMPTS
    found = recommend_x402_flat_price(**inputs)
    if as_json:
        print_json(found)
        return
    _say_assumptions(inputs)
    say(f"worst_case_cost_usd: {_dollars(found.worst_case_cost_usd)}")
    say(f"recommended_price_usd: {_dollars(found.recommended_price_usd)}")


@click.command("pricing-margin", epilog="Example: town atp pricing-margin --input-price 2 --output-price 10")
@_price_option
@_rate_options
@_call_options
@click.option(
    "--cache-hit-rate",
    "hit_rates",
    type=Amount("share", zero=True, most=1),
    multiple=True,
    help="From 0 to 1: the tasks that need no model. Repeat it for more rows.",
)
@json_option
def margin(price: str, hit_rates: tuple[float, ...], as_json: bool, **inputs: Any) -> None:
    """Show what a price leaves after costs, as more functions are reused."""
    from town.service.payments.pricing import ATTEMPTS, analyze_x402_margin

    inputs["attempts"] = inputs["attempts"] or ATTEMPTS
    rows = [analyze_x402_margin(_read_price(price), rate, **inputs) for rate in hit_rates or _HIT_RATES]
    if as_json:
        print_json({"margins": rows})
        return
    _say_assumptions(inputs)
    shares = ((row.cache_hit_rate, row.blended_margin, row.worst_case_margin) for row in rows)
    print_table(
        ["Cache hits", "Blended margin", "Worst-case margin"], [[*map(_percent, it)] for it in shares]
    )


@click.command("pricing-report", epilog="Example: town atp pricing-report --input-price 2 --output-price 10")
@click.option("--key", envvar="TOWN_API_KEY", show_envvar=True, help="Report on this API key.")
@click.option("--payer", metavar="ADDRESS", help="Or on this wallet, read from the store.")
@_price_option
@_rate_options
@url_option
@store_option
@json_option
def report(
    payer: str | None, price: str, input_price: float, output_price: float, fee: float, **options: Any
) -> None:
    """Show what a key's or a wallet's tasks have cost, and the margin at a price."""
    import msgspec

    from town.service.payments.pricing import report_usage

    if not (payer or options["key"]):
        raise click.UsageError("Give --key or --payer.")
    price_usd = _read_price(price)
    used = _usage_of_payer(payer, options) if payer else call("usage", options)
    found = report_usage(used, input_price, output_price, price_usd, fee)
    if options["as_json"]:
        print_json(found)
        return
    for name, value in msgspec.structs.asdict(found).items():
        if value is not None:
            show = (
                _dollars
                if name.endswith("_usd")
                else _percent
                if name.endswith(("rate", "margin"))
                else round
            )
            say(f"{name}: {show(value)}")


def _usage_of_payer(payer: str, options: dict[str, Any]) -> Usage:
    import trio

    from protocol.access import Principal
    from protocol.operations import Nothing
    from protocol.operations.tasks import USAGE
    from town.coordinator.stores.address import parse_address
    from town.service.assembly import assemble
    from town.service.dispatcher import Caller
    from town.service.payments.terms import identity_of, read_address

    # The wrong store, or a new one, would report that the wallet has cost nothing.
    if daemon_url(options):
        raise click.UsageError("--payer reads the store itself. Give --store in place of --url or TOWN_URL.")
    if (store := parse_address(options["store"])).kind == "sqlite" and not Path(store.target).is_file():
        raise InputError(f"there is no store at {store.shown}. Give the daemon's --store.")
    caller = Caller(principal=Principal(identity_of(read_address(payer, "--payer"))))

    async def read() -> Usage:
        async with assemble(settings_of(options), runs_tasks=False) as services:
            return await services.dispatcher.call(caller, USAGE, Nothing())

    return trio.run(read)


def _read_price(text: str) -> float:
    from town.service.payments.terms import UNITS_A_DOLLAR, read_price

    return read_price(text, "--price") / UNITS_A_DOLLAR


def _say_assumptions(inputs: dict[str, Any]) -> None:
    tokens = "{input_tokens:,} tokens in and {output_tokens:,} out".format_map(inputs)
    say(f"Assuming {tokens} for each model call, and up to {inputs['attempts']} calls for a task.", err=True)


def _dollars(amount: float) -> str:
    return f"{amount:.9f}".rstrip("0").rstrip(".")


def _percent(share: float) -> str:
    return f"{share:.1%}"


COMMANDS = (recommend, margin, report)
