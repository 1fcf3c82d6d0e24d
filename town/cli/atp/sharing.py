"""Transcripts and pools."""

import sys
from typing import Any, BinaryIO

import click

from town.base.errors import InputError
from town.cli.atp.reach import call, key_options, with_client
from town.cli.atp.tasks import agent_option, json_or_text, show_fields
from town.cli.options import Seconds, stacked
from town.cli.output import print_json, print_table

_file_argument = click.argument("file", type=click.File("rb"))
pool_option = click.option("--pool", "pool_id", required=True, help="The pool's id.")
task_options = stacked(pool_option, click.option("--task-id", required=True, help="The task."), agent_option)
_fence_option = click.option("--fence", help="The fence that the claim was won with.")
_policy_options = stacked(
    click.option("--require-signed", is_flag=True, help="Refuse a fact with no signature."),
    click.option("--signer", multiple=True, metavar="KEY", help="A public key to trust. Repeatable."),
    click.option("--quorum", default=1, show_default=True, help="How many of those must sign each fact."),
)


@click.command(epilog="Example: town atp export --agent scout > scout.json")
@agent_option
@key_options
def export(agent: str, **options: Any) -> None:
    """Print an agent's facts as a signed transcript."""
    print_json(call("export_transcript", options, agent=agent))


@click.command("import", epilog="Example: town atp import scout.json --agent writer")
@_file_argument
@agent_option
@_policy_options
@key_options
def inherit(file: BinaryIO, agent: str, **options: Any) -> None:
    """Give an agent the facts of a transcript. FILE may be -."""
    show_fields(call("import_transcript", options, agent=agent, **_offer(file, options)), options)


@click.command(epilog="Example: town atp verify scout.json")
@_file_argument
@_policy_options
@key_options
def verify(file: BinaryIO, **options: Any) -> None:
    """Check who signed each fact of a transcript."""
    findings = call("verify_transcript", options, **_offer(file, options))
    if options["as_json"]:
        print_json(findings)
    else:
        rows = [[name, it.status, it.signer_pubkey or it.reason] for name, it in findings.items()]
        print_table(["Fact", "Status", "Signer or reason"], rows)
    sys.exit(int(any(it.status in ("invalid", "untrusted") for it in findings.values())))


@click.command(epilog="Example: town atp savings scout.json")
@_file_argument
@key_options
def savings(file: BinaryIO, **options: Any) -> None:
    """Estimate the tokens that a transcript saves over prose."""
    show_fields(call("savings", options, transcript=_read(file)), options)


@click.command(epilog="Example: town atp claim --pool research --task-id acme --agent scout --lease 60")
@task_options
@click.option("--lease", type=Seconds(), help="Let the claim lapse after this long, unless it is renewed.")
@key_options
def claim(lease: float | None, **options: Any) -> None:
    """Ask for a task in a pool. Of all who ask, one wins."""
    show_fields(call("claim_task", options, lease_s=lease, **task_of(options)), options)


@click.command(
    epilog="Example: town atp renew --pool research --task-id acme --agent scout --fence $FENCE --lease 60"
)
@task_options
@click.option("--fence", required=True, help="The fence that the claim was won with.")
@click.option("--lease", type=Seconds(), required=True, help="The new lease, from now.")
@key_options
def renew(fence: str, lease: float, **options: Any) -> None:
    """Keep a claim from lapsing."""
    show_fields(call("renew_task", options, fence=fence, lease_s=lease, **task_of(options)), options)


@click.command(epilog="Example: town atp release --pool research --task-id acme --agent scout")
@task_options
@_fence_option
@key_options
def release(fence: str | None, **options: Any) -> None:
    """Give up a claim."""
    show_fields(call("release_task", options, fence=fence, **task_of(options)), options)


@click.command(epilog="Example: town atp complete --pool research --task-id acme --agent scout")
@task_options
@_fence_option
@click.option("--result", metavar="VALUE", help="JSON or text to keep with the task.")
@key_options
def complete(fence: str | None, result: str | None, **options: Any) -> None:
    """Mark a claimed task done."""
    kept = result and json_or_text(result)
    show_fields(call("complete_task", options, fence=fence, result=kept, **task_of(options)), options)


@click.command(epilog="Example: town atp merge scout.json --pool research")
@_file_argument
@pool_option
@_policy_options
@key_options
def merge(file: BinaryIO, pool_id: str, **options: Any) -> None:
    """Add a transcript's facts to a pool."""
    show_fields(call("merge_transcript", options, pool_id=pool_id, **_offer(file, options)), options)


@click.command(epilog="Example: town atp pool --pool research")
@pool_option
@click.option("--tasks", is_flag=True, help="Print its tasks and their results, not its facts.")
@click.option(
    "--state",
    type=click.Choice(["open", "claimed", "waiting", "parked", "done"], case_sensitive=False),
    help="Print only these tasks.",
)
@click.option("--delete", is_flag=True, help="Delete it, with its tasks and facts.")
@key_options
def pool(pool_id: str, tasks: bool, state: Any, delete: bool, **options: Any) -> None:
    """Print a pool's facts or tasks, or delete it."""
    if (tasks or state) and delete:
        raise click.UsageError("Give --tasks or --delete, not both.")
    if delete:
        print_json(call("delete_pool", options, pool_id=pool_id))
    elif tasks or state:
        print_json(with_client(options, lambda town: town.pool_status(pool_id, state)))
    else:
        print_json(with_client(options, lambda town: town.pool_transcript(pool_id)))


@click.command(epilog="Example: town atp invalidate --pool research --prefix https://api.example/")
@pool_option
@click.option("--uri", help="One uri, or a stipulation's name.")
@click.option("--prefix", help="Every one that starts with this.")
@key_options
def invalidate(pool_id: str, uri: str | None, prefix: str | None, **options: Any) -> None:
    """Drop facts from a pool, so they are fetched again."""
    show_fields(call("invalidate", options, pool_id=pool_id, uri=uri, prefix=prefix), options)


def task_of(options: dict[str, Any]) -> dict[str, str]:
    return {name: options[name] for name in ("pool_id", "task_id", "agent")}


def _offer(file: BinaryIO, options: dict[str, Any]) -> dict[str, Any]:
    policy = {"signers": options["signer"] or None} | {it: options[it] for it in ("require_signed", "quorum")}
    return {"transcript": _read(file), "policy": policy}


def _read(file: BinaryIO) -> Any:
    import msgspec

    from protocol.operations.tasks import TRANSCRIPT_BYTES_MAX
    from protocol.transcripts import TranscriptError, read_transcript
    from town.base.files import read_open_file

    data = read_open_file(file, TRANSCRIPT_BYTES_MAX)
    try:
        return msgspec.Raw(msgspec.json.encode(read_transcript(data)))
    except TranscriptError as error:
        raise InputError(f"{file.name}: {error}.") from None


COMMANDS = (export, inherit, verify, savings, claim, renew, release, complete, merge, pool, invalidate)
