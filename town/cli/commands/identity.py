from pathlib import Path

import click

from town.base.errors import InputError
from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table, say

SECTION = Section.EVIDENCE


@click.group("identity", epilog="Example: town identity new my-agent")
def command() -> None:
    """Manage the keys that sign grants, attestations and receipts."""


@command.command("new", epilog="Example: town identity new my-agent")
@click.argument("name")
@json_option
def new(name: str, as_json: bool) -> None:
    """Make a controller key, and enter it in the local registry."""
    from town.evidence.identity import ensure_identity, key_path

    if key_path(name).exists():
        raise InputError(f"the identity {name} exists, and a key is never replaced. Choose another name.")
    ensure_identity(name)
    _print(_public_facts(name), as_json)


@command.command("list", epilog="Example: town identity list")
@json_option
def list_(as_json: bool) -> None:
    """List the identities in the keystore."""
    from town.evidence.identity import identity_names

    identities = [_public_facts(name) for name in identity_names()]
    if as_json:
        print_json(identities)
    elif identities:
        print_table(["Name", "Identifier"], ([facts["name"], facts["agent_id"]] for facts in identities))
    else:
        say("No identities yet. Make one with: town identity new NAME")


@command.command("show", epilog="Example: town identity show my-agent")
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show an identity's identifier and public key."""
    _print(_public_facts(name), as_json)


@command.command("resolve", epilog="Example: town identity resolve did:town:8722eb... --resolver chain.yaml")
@click.argument("key")
@click.option(
    "--resolver",
    "config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A YAML file that describes the registry.  [default: $TOWN_RESOLVER, or the local registry]",
)
@json_option
def resolve_(key: str, config: Path | None, as_json: bool) -> None:
    """Look up an identifier, a public key or a local name in a registry."""
    import trio

    from town.evidence.identity import expected_signer, resolver
    from town.evidence.resolvers import resolve

    registry = resolver(config)
    found = trio.run(resolve, registry, expected_signer(key))
    facts = {"agent_id": found.agent_id, "controller_public": found.controller_public}
    _print(facts | {"registry": str(registry)}, as_json)


def _public_facts(name: str) -> dict[str, str]:
    from town.evidence.identity import key_path, load_identity

    controller = load_identity(name)
    return {
        "name": name,
        "agent_id": controller.agent_id,
        "controller_public": controller.public_hex,
        "key_file": str(key_path(name)),
    }


def _print(facts: dict[str, str], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        say("\n".join(f"{label:<18} {text}" for label, text in facts.items()))
