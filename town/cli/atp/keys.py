"""Keys and the audit log."""

import sys
import time
from typing import Any

import click

from town.cli.atp.reach import admin_options, call
from town.cli.output import print_json, print_table, say


@click.command(epilog='Example: export TOWN_API_KEY=$(town atp keygen --owner "your-name")')
@click.option("--owner", required=True, help="Whose key it is.")
@click.option(
    "--role",
    type=click.Choice(["agent", "auditor", "admin"], case_sensitive=False),
    default="agent",
    show_default=True,
    help="An auditor also reads keys and the audit log. An admin also issues and revokes.",
)
@admin_options
def keygen(owner: str, role: str, **options: Any) -> None:
    """Make an API key, and print it this once."""
    issued = call("issue_key", options, owner=owner, role=role)
    if options["as_json"]:
        print_json(issued)
    else:
        say(issued.key)
        say(f"Its id is {issued.key_id}. Only its hash is stored, so keep the key now.", err=True)


@click.command(epilog="Example: town atp keys")
@admin_options
def keys(**options: Any) -> None:
    """List the keys, by id and prefix."""
    listed = call("list_keys", options)
    if options["as_json"]:
        print_json(listed)
        return
    rows = [
        [it.key_id, it.prefix, it.owner, it.role, _when(it.created_at), _when(it.revoked_at)]
        for it in listed.keys
    ]
    print_table(["Id", "Prefix", "Owner", "Role", "Created", "Revoked"], rows)


@click.command(epilog="Example: town atp revoke atp_1a2b3c4d")
@click.argument("name", metavar="ID or PREFIX or KEY")
@admin_options
def revoke(name: str, **options: Any) -> None:
    """Revoke a key on every node, and close its WebSockets."""
    from town.service.keys import name_of

    revoked = call("revoke_key", options, key_id=name_of(name.strip()))
    if options["as_json"]:
        print_json(revoked)
    else:
        say(f"Revoked {revoked.key_id}, the key of {revoked.owner}.")


@click.command(epilog="Example: town atp audit --verify")
@click.option("--verify", is_flag=True, help="Check the hash chain, and print its head.")
@click.option("--head", metavar="HASH", help="Also check that this earlier head is still in the chain.")
@admin_options
def audit(verify: bool, head: str | None, **options: Any) -> None:
    """Show who issued and revoked keys, or check that record."""
    if verify or head:
        verdict = call("verify_audit", options, head=head)
        if options["as_json"]:
            print_json(verdict)
        elif verdict.ok:
            say(f"The chain is whole. Entries: {verdict.entries:,}. Head: {verdict.head}")
        else:
            say(f"The chain is broken: {verdict.problem}.")
        sys.exit(0 if verdict.ok else 1)
    log = call("audit", options)
    if options["as_json"]:
        print_json(log)
        return
    rows = [
        [it.number, _when(it.at), it.actor, it.action, " ".join(map("=".join, it.detail.items()))]
        for it in log.entries
    ]
    print_table(["No.", "When", "Actor", "Action", "Detail"], rows)


def _when(at: float | None) -> str:
    return "" if at is None else time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(at))


COMMANDS = (keygen, keys, revoke, audit)
