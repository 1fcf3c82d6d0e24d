"""Which pools an owner has, and who else may use them."""

from typing import Any

import click

from town.cli.atp.reach import call, key_options, with_client
from town.cli.atp.sharing import pool_option
from town.cli.atp.tasks import show_fields
from town.cli.options import Seconds
from town.cli.output import print_json, print_table, say


@click.command(epilog="Example: town atp pools")
@key_options
def pools(**options: Any) -> None:
    """List the pools of this key's owner."""
    listed = with_client(options, lambda town: town.pools())
    if options["as_json"]:
        print_json({"pools": listed})
    else:
        print_table(["Pool", "Bytes"], [[it.pool_id, f"{it.stored_bytes:,}"] for it in listed])


@click.command(epilog="Example: town atp invite --pool research > invitation")
@pool_option
@click.option("--valid", type=Seconds(), help="How long it can be used to join. Default: a day.")
@key_options
def invite(pool_id: str, valid: float | None, **options: Any) -> None:
    """Print an invitation to a pool, for another owner."""
    made = call("invite", options, pool_id=pool_id, valid_s=valid)
    if options["as_json"]:
        print_json(made)
    else:
        say(made.invitation)


@click.command(epilog="Example: town atp join invite_abc --pool research")
@click.argument("invitation", envvar="TOWN_INVITATION")
@pool_option
@key_options
def join(invitation: str, pool_id: str, **options: Any) -> None:
    """Join another owner's pool.

    INVITATION may be in TOWN_INVITATION.
    """
    show_fields(call("join_pool", options, pool_id=pool_id, invitation=invitation), options)


@click.command(epilog="Example: town atp dismiss partner --pool research")
@click.argument("guest")
@pool_option
@key_options
def dismiss(guest: str, pool_id: str, **options: Any) -> None:
    """Put a guest out of a pool."""
    show_fields(call("dismiss", options, pool_id=pool_id, guest=guest), options)


COMMANDS = (pools, invite, join, dismiss)
