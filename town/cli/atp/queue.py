"""A pool as a queue: adding tasks, working on them, and seeing how they went."""

import sys
from pathlib import Path
from typing import Any, BinaryIO

import click

from town.base.errors import CheckFailed
from town.base.text import counted
from town.cli.atp.reach import call, key_options, with_client
from town.cli.atp.sharing import pool_option, task_of, task_options
from town.cli.atp.tasks import agent_option, show_fields
from town.cli.options import Seconds
from town.cli.output import print_json, say
from town.cli.serve_options import Amount, engine_options

_lease_option = click.option(
    "--lease",
    type=Seconds(),
    default=30,
    show_default=True,
    help="When a claim lapses, unless it is renewed.",
)
_forever_option = click.option("--forever", is_flag=True, help="Wait for new tasks even if all are finished.")
_SECONDS_OR_ZERO = Amount("seconds", zero=True)


@click.command(epilog="Example: town atp add uris.txt --pool nightly --fn work")
@click.argument("file", type=click.File("rb"))
@pool_option
@click.option("--fn", help="The ATL function to call. Without it, the tasks are for your own code.")
@click.option("--source", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="An ATL file.")
@click.option("--timeout", type=Seconds(), help="When each task is killed.")
@key_options
def add(
    file: BinaryIO, pool_id: str, fn: str | None, source: Path | None, timeout: float | None, **options: Any
) -> None:
    """Queue tasks in a pool.

    Each line of FILE, which may be -, is a task's id and its one argument. Or FILE is a JSON object, from
    each id to an array of arguments.
    """
    from protocol.pools import Added, TaskFunction
    from town.tasks.sandbox.files import read_source
    from town.tasks.task_files import read_tasks

    if fn is None and (source or timeout):
        raise click.UsageError("Name the function with --fn.")
    tasks = read_tasks(file)
    function = (
        None if fn is None else TaskFunction(fn, read_source(source) if source else None, timeout_s=timeout)
    )
    show_fields(Added(with_client(options, lambda town: town.add(pool_id, tasks, function))), options)


@click.command(epilog="Example: town atp work --pool nightly --agent worker-1")
@pool_option
@agent_option
@click.option("--at-once", default=1, show_default=True, help="How many tasks to have in hand.")
@_lease_option
@_forever_option
@engine_options
@key_options
def work(pool_id: str, agent: str, at_once: int, lease: float, forever: bool, **options: Any) -> None:
    """Run a pool's ATL tasks until each is done or parked.

    Exit 1 if tasks with no function are left.
    """
    worked = with_client(
        options,
        lambda town: town.work(pool_id, agent, at_once=at_once, lease_s=lease, forever=forever),
        runs_tasks=True,
    )
    show_fields(worked, options)
    if left := worked.without_function:
        raise CheckFailed(
            f"{counted(left, 'task')} {'has' if left == 1 else 'have'} no function, so the pool is not "
            "finished. Run `town atp add` again with --fn, or start a worker that has a handler of your own."
        )


@click.command("next", epilog="Example: town atp next --pool nightly --agent scout --wait 20")
@pool_option
@agent_option
@_lease_option
@click.option("--wait", type=Seconds(), help="How long to wait if no task is open. At most 25.")
@_forever_option
@key_options
def next_task(
    pool_id: str, agent: str, lease: float, wait: float | None, forever: bool, **options: Any
) -> None:
    """Claim the next open task of a pool."""
    fields = {"pool_id": pool_id, "agent": agent, "lease_s": lease, "wait_s": wait, "forever": forever}
    show_fields(call("next_task", options, **fields), options)


@click.command(epilog="Example: town atp fail --pool p --task-id t --agent a --fence $FENCE --error down")
@task_options
@click.option("--fence", required=True, help="The fence that the claim was won with.")
@click.option("--error", required=True, help="What went wrong.")
@click.option("--retry-after", type=Seconds(), help="Wait at least so long before the next attempt.")
@click.option("--park", is_flag=True, help="Make no more attempts.")
@key_options
def fail(fence: str, error: str, retry_after: float | None, park: bool, **options: Any) -> None:
    """Say that a claimed task failed."""
    fields = {"fence": fence, "error": error, "retry": not park, "retry_after_s": retry_after}
    show_fields(call("fail_task", options, **fields, **task_of(options)), options)


@click.command(epilog="Example: town atp retry --pool nightly")
@pool_option
@click.option("--task-id", multiple=True, help="Only this one. Repeatable.")
@key_options
def retry(pool_id: str, task_id: tuple[str, ...], **options: Any) -> None:
    """Open a pool's parked tasks again."""
    show_fields(call("retry_tasks", options, pool_id=pool_id, task_ids=task_id or None), options)


@click.command(epilog="Example: town atp progress --pool nightly --watch")
@pool_option
@click.option(
    "--watch", is_flag=True, help="Go on until each task is done or parked. Exit 1 if any is parked."
)
@key_options
def progress(pool_id: str, watch: bool, **options: Any) -> None:
    """Count a pool's tasks by state."""
    import trio

    def line(it: Any) -> str:
        others = (f"{getattr(it, state):,} {state}" for state in ("parked", "waiting", "claimed"))
        return f"{it.done:,} of {it.total:,} done, {', '.join(others)}"

    async def follow(town: Any) -> Any:
        async for counts in town.watch(pool_id):
            if not counts.finished:
                say(line(counts), err=True)
                await trio.sleep(0.5)
        return counts

    last = with_client(options, follow) if watch else call("pool_progress", options, pool_id=pool_id)
    if options["as_json"]:
        print_json(last)
    else:
        say(line(last))
    sys.exit(int(watch and last.parked > 0))


@click.command(epilog="Example: town atp configure --pool nightly --attempts 3 --ttl 3600")
@pool_option
@click.option("--attempts", type=int, help="How often a task may fail before it is parked.")
@click.option("--backoff", type=_SECONDS_OR_ZERO, help="The wait after a first failure. It then doubles.")
@click.option("--max-backoff", type=_SECONDS_OR_ZERO, help="The most that it doubles to.")
@click.option("--ttl", type=_SECONDS_OR_ZERO, help="How long facts live. 0 is for ever.")
@key_options
def configure(pool_id: str, **options: Any) -> None:
    """Set how a pool retries tasks and expires facts."""
    names = {"attempts": "attempts", "backoff_s": "backoff", "backoff_max_s": "max_backoff", "ttl_s": "ttl"}
    fields = {field: options[option] for field, option in names.items()}
    show_fields(call("configure_pool", options, pool_id=pool_id, **fields), options)


COMMANDS = (add, work, next_task, fail, retry, progress, configure)
