"""The daemon's flags, and the settings that they spell."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from town.cli.commands.atl import fetch_options
from town.cli.options import Command, Seconds, stacked
from town.tasks.limits import SpendLimits, TenantLimits

if TYPE_CHECKING:
    from town.service.settings import Settings

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)


class Amount(click.ParamType[float]):
    def __init__(self, name: str, *, zero: bool, most: float = math.inf) -> None:
        self.name, self._zero, self._most = name, zero, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        amount: float = click.FLOAT.convert(value, param, ctx)
        if not (0 < amount < math.inf or (self._zero and amount == 0)):
            self.fail(f"{value} is not a positive number.", param, ctx)
        if amount > self._most:
            self.fail(f"{value} is over the limit of {self._most:,.0f}.", param, ctx)
        return amount


_USD = Amount("usd", zero=True)
_LIMITS: dict[str, tuple[str, click.ParamType[Any], str]] = {
    "rate": ("--rate-limit", Amount("number", zero=False), "Calls a second, for each key."),
    "connections": ("--max-connections", _COUNT, "Open WebSockets, for each key."),
    "agents": ("--max-agents", _COUNT, "Agents, for each key."),
    "pools": ("--max-pools", _COUNT, "Pools written to, for each key."),
    "stored_bytes": ("--max-stored-bytes", _COUNT, "Functions, facts and results, for each key."),
    "parallel_agents": ("--max-parallel-agents", _COUNT, "A key's agents computing at once, on each node."),
    "calls_in_flight": ("--max-calls-in-flight", _COUNT, "A key's unanswered calls, on each node."),
    "task_timeout_s": ("--task-timeout", Seconds(), "For a task that names no timeout."),
    "task_timeout_s_max": ("--max-task-timeout", Seconds(), "For one that does, or that a model writes."),
}

store_option = click.option(
    "--store",
    "--database-url",
    "store",
    envvar=["TOWN_STORE", "ATP_DATABASE_URL"],
    metavar="URL or PATH",
    help="postgresql://..., redis://... or a SQLite file. Default: town.db under TOWN_HOME.",
)


def _replaced(flag: str, advice: str) -> Callable[[Command], Command]:
    """A flag of ATP's that Town spells another way."""

    def refuse(_ctx: click.Context, _param: click.Parameter, value: str | None) -> None:
        if value is not None:
            raise click.UsageError(f"Town has no {flag}. {advice}")

    return click.option(flag, hidden=True, expose_value=False, callback=refuse)


_ONE_STORE = "Keys, agents and pools share one store: give only --store redis://... or postgresql://..."

engine_options = stacked(
    click.option("--model", help="Who writes unknown functions. Default: TOWN_MODEL, or mock:v1."),
    _replaced("--backend", "Give --model anthropic:NAME, openai:NAME or mock:v1."),
    click.option(
        "--input-price", type=_USD, envvar="TOWN_INPUT_PRICE", help="The model's, for a million tokens read."
    ),
    click.option("--output-price", type=_USD, envvar="TOWN_OUTPUT_PRICE", help="And for a million written."),
    click.option(
        "--max-daily-spend-per-key",
        "key_cap",
        type=_USD,
        envvar=["TOWN_MAX_DAILY_SPEND_PER_KEY", "ATP_MAX_DAILY_SPEND_USD_PER_KEY"],
        help="On the model, each UTC day.",
    ),
    click.option(
        "--max-daily-spend",
        "total_cap",
        type=_USD,
        envvar=["TOWN_MAX_DAILY_SPEND", "ATP_MAX_DAILY_SPEND_USD"],
        help="The same, for all keys together.",
    ),
    fetch_options,
    click.option(
        "--fetch-ttl", "fetch_ttl_s", type=Seconds(), help="When fetched facts expire. Default: never."
    ),
)
daemon_options = stacked(
    store_option,
    _replaced("--coordination", _ONE_STORE),
    _replaced("--redis-url", _ONE_STORE),
    click.option(
        "--heartbeat", "heartbeat_s", type=Seconds(), help="How often WebSockets ping. Default: 10."
    ),
    click.option(
        "--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="A name that a proxy uses."
    ),
    click.option(
        "--allow-origin", "allowed_origins", multiple=True, metavar="URL", help="Let its pages call here."
    ),
    click.option("--public-url", metavar="URL", help="The address for the agent card, behind a proxy."),
    click.option(
        "--drain-delay",
        "drain_delay_s",
        type=Amount("seconds", zero=True),
        help="On SIGTERM, how long to take tasks after /ready turns red. Default: 0.",
    ),
    click.option(
        "--drain-timeout",
        "drain_timeout_s",
        type=Seconds(),
        help="Then, how long to wait for running tasks. Default: --max-task-timeout.",
    ),
    click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
        show_default=True,
        help="debug adds a line for each HTTP request.",
    ),
    click.option(
        "--log-format",
        type=click.Choice(["json", "text"], case_sensitive=False),
        help="Default: text on a terminal, or else json.",
    ),
    click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate chain."),
    click.option("--tls-key", type=_FILE, help="Its private key, unless that is in the same file."),
    click.option("--tls-client-ca", type=_FILE, help="Require client certificates from this authority."),
    click.option("--allow-plain-http", is_flag=True, help="Listen beyond loopback with no TLS."),
    click.option(
        "--oidc-issuer",
        metavar="URL",
        envvar=["TOWN_OIDC_ISSUER", "ATP_OIDC_ISSUER"],
        help="Accept this provider's tokens on /v1/admin.",
    ),
    click.option("--oidc-audience", help="The aud that those tokens must name."),
    click.option("--oidc-role-claim", default="roles", show_default=True, help="Where they name the role."),
    engine_options,
    click.option("--open-pools", is_flag=True, help="Let every key use every pool, with no invitation."),
    click.option("--workers", type=click.IntRange(1, 32), help="Warm workers. Default: one a core, up to 4."),
    *(
        click.option(
            flag, name, type=kind, default=getattr(TenantLimits, name), show_default=True, help=about
        )
        for name, (flag, kind, about) in _LIMITS.items()
    ),
    click.option("--burst", type=_COUNT, help="The size of each key's bucket. Default: two seconds' worth."),
    click.option("--x402-pay-to", metavar="ADDRESS", help="Sell tasks to anyone, for USDC sent here."),
    click.option("--x402-price", metavar="USD", help="For each task that succeeds. Default: 0.01."),
    click.option("--x402-network", metavar="NAME", help="Default: base-sepolia, whose money is not real."),
    click.option(
        "--x402-facilitator-url", metavar="URL", help="Who settles. On base-sepolia the default is x402.org."
    ),
)


def settings_of(options: Mapping[str, Any]) -> Settings:
    """From any of the options above. Raises `InputError`."""
    from dataclasses import fields

    from town.base.errors import InputError
    from town.service.payments.terms import read_terms
    from town.service.settings import OidcSettings, Settings

    def given(struct: Any) -> dict[str, Any]:
        return {it.name: options[it.name] for it in fields(struct) if options.get(it.name) is not None}

    limits = given(TenantLimits)
    if "rate" in limits:
        limits.setdefault("burst", math.ceil(2 * limits["rate"]))
    issuer, audience = options.get("oidc_issuer"), options.get("oidc_audience")
    if audience and not issuer:
        raise InputError("--oidc-audience needs --oidc-issuer.")
    return Settings(
        **given(Settings),
        fetch_origins=options.get("fetch_origin", ()),
        oidc=OidcSettings(issuer, audience or "", options["oidc_role_claim"]) if issuer else None,
        limits=TenantLimits(**limits),
        spend=SpendLimits(**given(SpendLimits)),
        payments=read_terms(
            *(options.get(f"x402_{name}") for name in ("pay_to", "price", "network", "facilitator_url"))
        ),
    )
