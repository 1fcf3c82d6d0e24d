import sys
from pathlib import Path
from typing import Any

import click

from town.cli.agent_options import TakesAnAgent, agent_options, take_overrides
from town.cli.options import Section, json_option, out_option
from town.cli.output import print_json, print_report, say, short_path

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
@json_option
def command(target: str, save: Path | None, out: Path, as_json: bool, **options: Any) -> None:
    """Run an agent once against its real services, and keep their answers for later runs.

    The agent has your real keys, and what it does is really done. Town then replays it with no network.
    """
    from town.surround.record import PROFILE_FILE, RECORDING_FILE, plan_recording, record

    take_overrides(options)
    folder = save or Path(target).parent
    plan = plan_recording(target, options["overrides"], folder)
    say("Running the agent once, with your real keys and its REAL services. No fault is injected.", err=True)
    recorded = record(plan, folder, out)
    replay, is_good = recorded.replay, recorded.replay.result.verdict == "passed"
    profile, recording = short_path(folder / PROFILE_FILE), short_path(folder / RECORDING_FILE)
    notes = [*recorded.problems, *replay.run.config["notes"]]
    if as_json:
        files = {"profile": profile, "recording": recording, "bundle": replay.path}
        print_json({"verdict": replay.result.verdict, **files, "notes": notes})
    elif is_good:
        say("\n  ".join([f"Recorded {recorded.summary} in {recording}. Its replay passed.", *notes]))
        say(f"Read the recording before you share it. Next: town explore {profile}")
    else:
        say("\n  ".join([f"Recorded {recorded.summary} in {recording}.", *recorded.problems]))
        say(f"Its replay did not pass. Mend it or {profile}, and try town run {profile}.\n")
        print_report(replay)
    sys.exit(0 if is_good else 1)
