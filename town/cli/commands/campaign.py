from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from town.base.errors import InputError
from town.base.text import counted
from town.cli.options import Section, complete_target, json_option, out_option
from town.cli.output import plugins_aside, print_json, print_table, say
from town.cli.path_options import ca_file_option, header_option
from town.cli.progress import jobs_option, progress_bar, scheduler_option, until_interrupted
from town.cli.run_options import run_options

if TYPE_CHECKING:
    from town.explore.rates import Summary

SECTION = Section.TEST

_GIVEN_AGAIN = ("resume", "agent", "url", "headers", "jobs", "scheduler", "as_json")
_EXAMPLES_SHOWN = 5


@click.command("campaign", epilog="Example: town campaign marketplace auction --trials 200 --faults none")
@click.argument("targets", nargs=-1, metavar="[NAME or FILE]...", shell_complete=complete_target)
@click.option(
    "--trials", type=click.IntRange(min=1), default=20, show_default=True, help="How many, for each cell."
)
@click.option(
    "--faults",
    multiple=True,
    metavar="YAML",
    help="A fault, a list of faults, or none, in place of the file's own. Each adds cells.",
)
@run_options
@click.option("--url", help="Path: the address of a running A2A agent. NAME is then a Path profile.")
@header_option
@ca_file_option
@click.option(
    "--keep",
    type=click.Choice(["all", "failed", "none"], case_sensitive=False),
    help="Which trials leave a bundle. Default: failed in the Lab, all elsewhere.",
)
@click.option(
    "--resume", type=click.Path(path_type=Path), metavar="FOLDER", help="Finish an interrupted campaign."
)
@jobs_option
@scheduler_option
@out_option
@json_option
def command(targets: tuple[str, ...], resume: Path | None, as_json: bool, **options: Any) -> None:
    """Run many trials under a plan that is fixed first, and report pass rates and measures.

    It has a cell for each NAME or FILE, each --faults, each plugin in --layer LAYER=A,B, and each value in
    --set NAME=1,2,3.
    """
    from town.explore.campaign import MEASURES_PLOT, PLOT, TABLE, open_campaign
    from town.explore.planning import access_of, commit_campaign

    if resume:
        _refuse_changes()
    with plugins_aside():
        access = access_of(options)
        folder = resume or commit_campaign(targets, access, options)
        with open_campaign(folder, access) as campaign:
            tally = campaign.tally
            with (
                until_interrupted() as interruptions,
                progress_bar(campaign.plan.total, tally.count) as advance,
            ):
                campaign.run(jobs=options["jobs"], scheduler=options["scheduler"], on_trial=advance)
    summary = tally.summary()
    if interruptions:
        again = ", with the same --agent or --url" * bool(campaign.plan.access_seal)
        say(f"{summary.trials:,} of {summary.planned:,} trials are kept. To go on{again}:", err=True)
        say(f"  town campaign --resume {shlex.quote(str(folder))}", err=True)
        raise interruptions[0]
    files = {"plot": folder / PLOT, "table": folder / TABLE}
    files |= {"measures_plot": folder / MEASURES_PLOT} if summary.units else {}
    if as_json:
        import msgspec

        print_json({**msgspec.to_builtins(summary), "folder": folder, **files})
    else:
        _print(summary, tally.remark, folder)
        for name, file in files.items():
            say(f"{name.replace('_', ' ').capitalize()}: {file}")
        say(_conclusion(summary))
    sys.exit(0 if summary.verdicts["passed"] == summary.trials else 1)


def _refuse_changes() -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name not in _GIVEN_AGAIN and source is click.core.ParameterSource.COMMANDLINE:
            given = parameter.opts[0] if isinstance(parameter, click.Option) else "NAME or FILE"
            raise InputError(f"a plan cannot be changed. With --resume, leave out {given}.")


def _print(summary: Summary, remark: str, folder: Path) -> None:
    from town.cli.measures_output import print_measures
    from town.explore.rates import percent

    print_table(
        ["Cell", "Passed", "Failed", "Incomplete", "Error", "Pass rate", "95% interval"],
        (
            [
                cell.label,
                *(f"{cell.verdicts[verdict]:,}" for verdict in ("passed", "failed", "incomplete", "error")),
                percent(cell.pass_rate or 0),
                " to ".join(map(percent, cell.interval)),
            ]
            for cell in summary.cells
        ),
    )
    say("")
    print_measures(summary)
    for label, row in [(it.label, it.first_unmet) for it in summary.cells if it.first_unmet][
        :_EXAMPLES_SHOWN
    ]:
        say(f"{label}, trial {row.trial}{'' if row.seed is None else f' (seed {row.seed})'}:")
        say(f"  {row.note.strip()}")
        say(f"  Bundle: {folder / row.bundle}\n" if row.bundle else "")
    if identical := sum(cell.identical for cell in summary.cells):
        cells = "Every trial" if len(summary.cells) == 1 else f"In {counted(identical, 'cell')}, every trial"
        say(f"Note: {cells} had the same trace. The seed matters only to chance, such as a drop_rate.")
    if remark:
        say(f"Note: {remark}")
    say(f"Plan: {summary.plan_fingerprint}\nRecord: {folder}")


def _conclusion(summary: Summary) -> str:
    verdicts = summary.verdicts
    word = (
        "FAILED" if verdicts["failed"] else "PASSED" if verdicts["passed"] == summary.trials else "INCOMPLETE"
    )
    return f"{word}: {verdicts['passed']:,} of {summary.trials:,} trials passed"
