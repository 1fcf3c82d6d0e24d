import sys
import time
from pathlib import Path
from typing import Any

import click

from town.base.errors import InputError
from town.base.text import counted
from town.cli.agent_options import TakesAnAgent, agent_options, take_overrides
from town.cli.options import Section, complete_target, json_option, junit_option, out_option
from town.cli.output import plugins_aside, print_json, say
from town.cli.progress import jobs_option, progress_bar, scheduler_option, until_interrupted
from town.cli.run_options import run_options

SECTION = Section.OWN

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    "explore",
    cls=TakesAnAgent,
    epilog="Example: town explore --baseline known.yaml --junit town.xml -- python main.py '$nonce'",
)
@click.argument("target", default="", metavar="[NAME or FILE] [-- COMMAND]", shell_complete=complete_target)
@agent_options
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    help="The most schedules to try. Default: 1000 in the Lab, 200 on the Track, 60 or more in Surround.",
)
@click.option("--skip", multiple=True, metavar="ACTION", help="Leave out this kind of fault.")
@click.option("--strict", is_flag=True, help="Exit 1 for a risk too.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write town.yaml and a file for each finding here.",
)
@click.option("--baseline", type=_FILE, help="Exit 0 if only the findings in this file occur.")
@click.option("--update-baseline", is_flag=True, help="Write this search's findings to the --baseline file.")
@run_options
@jobs_option
@scheduler_option
@out_option
@junit_option
@json_option
def command(
    target: str,
    strict: bool,
    baseline: Path | None,
    update_baseline: bool,
    out: Path,
    junit: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find every way in which faults break an agent or a scenario.

    Put the command that starts your agent after --. Town seals it, plays its model and its services, and
    runs it once with no faults. It then tries each fault that the run gave a place for, and combines them.
    $nonce stands for an id that is new in each request. --timeout is for each trial.

    \b
    town explore -- python main.py 'Refund order $nonce'
    town explore --post /chat --body '{"text": "Refund $nonce"}' -- uvicorn app:app
    town explore --a2a 'Book a table for $nonce' -- uvicorn agent:app
    """
    import trio

    from town.cli.search_output import print_search
    from town.explore.baseline import Baseline, excuse, read_baseline, write_baseline
    from town.explore.page import write_page
    from town.explore.search import Options, plan_search, search
    from town.modes import mode_to_vary
    from town.trials import Spec, build_subject

    started_at = time.time()
    how = Options(*(options.pop(name) for name in ("trials", "seed", "jobs", "skip", "save", "scheduler")))
    if update_baseline and baseline is None:
        raise InputError("--update-baseline needs --baseline FILE, the file to write.")
    known = read_baseline(baseline) if baseline and not update_baseline else Baseline([])
    take_overrides(options)
    mode = mode_to_vary(target, options).kind
    if mode == "track":
        options["wire"] = options["wire"] or "memory"
    spec = Spec.from_options(mode, target, options)
    with plugins_aside():
        report = plan_search(build_subject(spec), out, how)
        with until_interrupted() as interruptions, progress_bar(report.trials_max) as update:

            def show() -> None:
                found = f"Trials, with {counted(len(report.findings), 'finding')}"
                update(completed=report.trials, total=report.trials_max, description=found)

            update(description="The clean run")
            trio.run(search, spec, report, how, show, restrict_keyboard_interrupt_to_checkpoints=True)
    if interruptions:
        say(f"{counted(report.trials, 'finished trial')} kept in {report.folder}.", err=True)
        raise interruptions[0]
    if baseline and update_baseline and report.trials:
        known = write_baseline(baseline, report, strict=strict)
    excuse(report, known)
    write_page(report, mode, strict=strict)
    if junit is not None:
        from town.explore.junit import write_junit

        write_junit(junit, report, started_at, strict=strict)
    if as_json:
        print_json(report)
    else:
        print_search(report, strict=strict)
    sys.exit(0 if report.passed(strict=strict) else 1)
