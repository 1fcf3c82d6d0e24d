from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from town.base.text import counted
from town.cli.options import Section, complete_target, json_option, out_option
from town.cli.output import plugins_aside, print_json, say
from town.cli.progress import jobs_option, progress_bar, until_interrupted
from town.cli.run_options import run_options

if TYPE_CHECKING:
    from town.explore.search import Counterexample, Oddity, Report

SECTION = Section.TEST

_ODDITIES_SHOWN = 3


@click.command("explore", epilog='Example: town explore quote-clean --agent seller=cmd:"python my_seller.py"')
@click.argument("target", metavar="NAME or FILE", shell_complete=complete_target)
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    help="The most schedules to try. Default: 1000 in the Lab, 200 on the Track, 60 in Surround.",
)
@run_options
@jobs_option
@out_option
@json_option
def command(
    target: str,
    trials: int | None,
    seed: int | None,
    jobs: int | None,
    out: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Search for the fewest faults that break a scenario or an agent.

    It runs once with no faults, tries each fault that the run gave a place for, then combines them.
    --seed picks the combinations, and --timeout is for each trial.
    """
    from town.modes import mode_to_vary

    mode = mode_to_vary(target, options).kind
    if mode == "track":
        options["wire"] = options["wire"] or "memory"

    import trio

    from town.explore.search import plan_search, search
    from town.trials import Spec, build_subject

    spec = Spec.from_options(mode, target, options)
    with plugins_aside():
        report = plan_search(build_subject(spec), out, trials, seed)
        with until_interrupted() as interruptions, progress_bar(report.trials_max) as advance:
            arguments = spec, report, jobs, advance
            trio.run(search, *arguments, restrict_keyboard_interrupt_to_checkpoints=True)
    if interruptions:
        say(f"{counted(report.trials, 'finished trial')} kept in {report.folder}.", err=True)
        raise interruptions[0]
    if as_json:
        print_json(report)
    else:
        _print(report)
    assert report.clean_run is not None
    sys.exit(1 if report.clean_run.verdict != "passed" or report.counterexample or report.errors else 0)


def _print(report: Report) -> None:
    clean, trials = report.clean_run, counted(report.trials, "trial")
    assert clean is not None
    if clean.verdict != "passed":
        say(f"{report.subject} does not pass with no faults at all, so nothing was searched.")
        say(f"\n  {clean.note.strip()}\n")
        if clean.bundle:
            _print_bundle(Path(report.folder, clean.bundle))
        say(f"Rerun: {report.clean_rerun_command}")
        say(f"{clean.verdict.upper()}: fix the clean run first")
        return
    places = counted(report.single_faults, "single fault")
    say(f"{report.subject} passes its clean run, which gives a place for {places}.")
    _print_oddities(report.errors, "could not be judged")
    _print_oddities(report.unconfirmed, "broke once, but not when run again")
    if found := report.counterexample:
        _print_counterexample(found)
        faults = counted(len(found.faults), "fault")
        say(f"FAILED: it breaks under {faults} (found at trial {report.trials:,})")
        return
    say(f"Record: {report.folder}")
    reach = (
        "every single fault and pair" if report.exhausted else f"seed {report.seed}; --trials goes further"
    )
    say(f"{'INCOMPLETE' if report.errors else 'PASSED'}: nothing broke it in {trials} ({reach})")


def _print_bundle(bundle: Path) -> None:
    from town.evidence.bundle import STATE

    say(f"Bundle: {bundle}")
    for log in sorted((bundle / STATE).glob("*.log")):
        if log.stat().st_size:
            say(f"Output: {log}")


def _print_oddities(oddities: list[Oddity], what: str) -> None:
    if oddities:
        say(f"{counted(len(oddities), 'trial')} {what}:")
    for oddity in oddities[:_ODDITIES_SHOWN]:
        say(f"  trial {oddity.trial}: {oddity.note}")


def _print_counterexample(found: Counterexample) -> None:
    say("")
    for number, line in enumerate(found.story, 1):
        say(f"  {number}. {line}")
    for stage in found.stages:
        what = "fails" if stage.status == "failed" else "is never met"
        say(f"  Then {stage.name} {what}: {stage.note.strip()}")
    say("")
    if found.found_with > len(found.faults):
        say(f"Shrunk from {counted(found.found_with, 'fault')}. No more can be removed.")
    if found.repeats > 1:
        say(f"Reproduced: {found.reproduced} of {found.repeats} times")
    _print_bundle(Path(found.bundle))
    say(f"Rerun: {found.rerun_command}")
