from __future__ import annotations

from typing import TYPE_CHECKING

import click

from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from protocol.status import ActorStatus, Status

SECTION = Section.SERVE


@click.command("status", epilog="Example: town status --url http://127.0.0.1:8477")
@click.option(
    "--url", envvar="TOWN_URL", default="http://127.0.0.1:8477", show_default=True, show_envvar=True
)
@click.option(
    "--key",
    envvar="TOWN_ADMIN_TOKEN",
    show_envvar=True,
    help="The admin token, or an admin's or auditor's key. Default, on loopback: the token under TOWN_HOME.",
)
@click.option(
    "--limit", type=click.IntRange(1, 10_000), default=40, show_default=True, help="Actors and runs to list."
)
@json_option
def command(url: str, key: str | None, limit: int, as_json: bool) -> None:
    """Show a daemon's actors, mailboxes and restarts."""
    from town.cli.atp.reach import call

    status = call("status", {"url": url, "key": key or _own_token(url), "as_json": as_json}, limit=limit)
    if as_json:
        print_json(status)
    else:
        _show(status)


def _own_token(url: str) -> str:
    """This machine's token is never sent to another."""
    from urllib.parse import urlsplit

    from town.base.places import home
    from town.base.urls import is_loopback, normalise_url
    from town.service.assembly import ADMIN_TOKEN_FILE

    file = home() / ADMIN_TOKEN_FILE
    is_here = is_loopback(urlsplit(normalise_url(url)).hostname or "")
    return file.read_text() if is_here and file.is_file() else ""


def _show(status: Status) -> None:
    from datetime import timedelta

    state = "draining" if status.draining else "serving"
    say(f"Town {status.version}, {state}, up {timedelta(seconds=int(status.uptime_s))}, store {status.store}")
    counts = {
        "Calls": status.calls,
        "WebSockets": status.connections,
        "Agents": status.agents,
        "Tasks running": status.tasks_running,
        "Shard crashes": status.crashes,
    }
    say("   ".join(f"{name}: {count:,}" for name, count in counts.items()))
    say("")
    print_table(
        ["Actor", "State", "Mailbox", "Restarts"],
        [
            (_indented(it), it.state, "" if it.mailbox is None else it.mailbox, it.restarts)
            for it in status.actors
        ],
    )
    _say_the_rest(status.actor_count - len(status.actors))
    if status.runs:
        say("")
        print_table(
            ["Run", "Profile", "Events", "Waiting", "Leased", "Parked"],
            [(it.run_id, it.profile, it.events, it.waiting, it.leased, it.parked) for it in status.runs],
        )
        _say_the_rest(status.run_count - len(status.runs))


def _indented(actor: ActorStatus) -> str:
    return "  " * (len(actor.path) - 1) + actor.path[-1]


def _say_the_rest(count: int) -> None:
    if count:
        say(f"And {count:,} more. Raise --limit to list them.")
