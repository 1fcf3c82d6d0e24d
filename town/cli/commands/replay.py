import math
from pathlib import Path

import click

from town.cli.options import Section, bundle_argument, json_option, real_stdout
from town.cli.output import say

SECTION = Section.EVIDENCE


@click.command(
    "replay", epilog="Example: town replay runs/run-1a2b3c4d5e6f --agent seller --kind 'message_*'"
)
@bundle_argument
@click.option("--kind", "kinds", metavar="KIND", multiple=True, help="Only this kind; * matches anything.")
@click.option("--agent", "agents", metavar="NAME", multiple=True, help="Only events that name this agent.")
@click.option(
    "--since", "since_s", metavar="SECONDS", default=0.0, help="From this long after the first event."
)
@click.option("--until", "until_s", metavar="SECONDS", default=math.inf, help="Up to this long after it.")
@json_option
def command(
    bundle: Path,
    kinds: tuple[str, ...],
    agents: tuple[str, ...],
    since_s: float,
    until_s: float,
    as_json: bool,
) -> None:
    """Print a run's events in order. --kind and --agent can be repeated."""
    import msgspec

    from town.evidence.digests import open_unchanged
    from town.evidence.timeline import Selection, format_event

    if not since_s <= until_s:
        raise click.BadParameter("it must not come after --until.", param_hint="--since")
    opened, selection = open_unchanged(bundle), Selection(kinds, agents, since_s, until_s)
    count, out = 0, real_stdout().buffer
    # Written as it is read, since a run may have millions of events.
    for count, (offset_s, event) in enumerate(selection.pick(opened.events()), 1):
        if as_json:
            out.write((b"[\n" if count == 1 else b",\n") + msgspec.json.encode(event))
        else:
            out.write(f"{format_event(offset_s, event)}\n".encode())
    if as_json:
        out.write(b"\n]\n" if count else b"[]\n")
    out.flush()
    if not count:
        say(selection.why_nothing([str(member.get("name")) for member in opened.run.participants]), err=True)
