import sys
from pathlib import Path
from typing import Any

import click

from town.base.text import counted
from town.cli.agent_options import TakesAnAgent, agent_options, take_overrides
from town.cli.options import Section, out_option
from town.cli.output import print_report, say, short_path

SECTION = Section.OWN


@click.command(
    "record", cls=TakesAnAgent, epilog="Example: town record -- python main.py 'Refund order $nonce'"
)
@click.argument("target", default="", metavar="[FILE] [-- COMMAND]")
@agent_options
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write town.yaml and recording.yaml here. Default: beside FILE, or in this folder.",
)
@out_option
def command(target: str, save: Path | None, out: Path, **options: Any) -> None:
    """Run an agent once against its real services, and keep their answers for later runs.

    The agent has your real keys, and what it does is really done. Town then replays it with no network.
    """
    from town.surround.record import PROFILE_FILE, RECORDING_FILE, plan_recording, record

    take_overrides(options)
    folder = save or Path(target).parent
    plan = plan_recording(target, options["overrides"], folder)
    say("Running the agent once, with your real keys and its REAL services. No fault is injected.", err=True)
    recorded = record(plan, folder, out)
    recording, replay, profile = recorded.recording, recorded.replay, short_path(folder / PROFILE_FILE)
    turns = sum(len(it.turns) + (it.say is not None) for it in recording.model)
    counts = (turns, "model turn"), (len(recording.mcp), "MCP call"), (len(recording.http), "HTTP call")
    kept = ", ".join(counted(*it) for it in counts if it[0])
    say("\n".join([f"Recorded {kept} in {short_path(folder / RECORDING_FILE)}.", *recorded.problems]))
    assert replay.bundle is not None
    if replay.verdict != "passed":
        say(
            f"Its replay, with no network, did not pass. Mend {profile} or the recording, and use town run.\n"
        )
        print_report(replay.bundle)
        sys.exit(1)
    say("\n  ".join(["Its replay, with no network, passed.", *replay.bundle.run.config["notes"]]))
    say(f"Read the recording before you share it. Next: town explore {profile}")
