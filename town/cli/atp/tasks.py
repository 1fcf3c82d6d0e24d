"""Running a task, and what a key has."""

import json
from pathlib import Path
from typing import Any

import click

from town.cli.atp.reach import call, key_options
from town.cli.options import Seconds
from town.cli.output import print_json, print_table, say
from town.cli.serve_options import engine_options

agent_option = click.option("--agent", required=True, help="The agent's name.")


class _WithLists(click.Command):
    """Lets `--args a b` stand for `--args a --args b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        listing = None
        for word in args:
            if word.startswith("--") or word == "-h":
                listing = word if word in ("--args", "--arg-names") else None
            elif listing and spelled[-1] != listing:
                spelled.append(listing)
            spelled.append(word)
        return super().parse_args(ctx, spelled)


@click.command(cls=_WithLists, epilog="Example: town atp run --agent scout --fn answer_it --kind constant")
@click.option("--agent", default="default", show_default=True, help="The agent's name.")
@click.option("--fn", required=True, help="The function to call.")
@click.option("--args", multiple=True, metavar="VALUE...", help="Each as JSON or as text, or one JSON array.")
@click.option("--source", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="An ATL file.")
@click.option("--arg-names", multiple=True, metavar="NAME...", help="For a model: the parameters' names.")
@click.option("--kind", help="For a model: a hint. The mock knows constant and valuation.")
@click.option("--description", help="For a model: what the function must do.")
@click.option("--task-id", help="A label.")
@click.option("--pool", help="Share what is loaded with this pool.")
@click.option("--timeout", type=Seconds(), help="When the task is killed.")
@click.option("--ttl", type=Seconds(), help="When what it fetches expires.")
@engine_options
@key_options
def run(
    fn: str, args: tuple[str, ...], arg_names: tuple[str, ...], source: Path | None, **options: Any
) -> None:
    """Call a function on an agent. A model writes it if it is new."""
    from town.tasks.sandbox.files import read_arguments, read_source

    whole = len(args) == 1 and args[0].lstrip().startswith("[")
    result = call(
        "run_task",
        options,
        fn_name=fn,
        args=read_arguments(args[0]) if whole else list(map(json_or_text, args)),
        arg_names=" ".join(arg_names).replace(",", " ").split(),
        source=source and read_source(source),
        pool_id=options["pool"],
        timeout_s=options["timeout"],
        ttl_s=options["ttl"],
        **{name: options[name] for name in ("agent", "kind", "description", "task_id")},
    )
    if options["as_json"]:
        print_json(result)
    else:
        say(f"{json.dumps(result.value, ensure_ascii=False)} (conf {result.conf})")
        say(f"model calls: {result.llm_calls}, fetches: {result.fetches}", err=True)
        if result.authored_atl:
            say(f"The model wrote:\n{result.authored_atl.rstrip()}", err=True)


@click.command(epilog="Example: town atp usage")
@key_options
def usage(**options: Any) -> None:
    """Show all that this key has used."""
    show_fields(call("usage", options), options)


@click.command(epilog="Example: town atp agents")
@click.option("--delete", metavar="NAME", help="Forget this agent's functions, facts and signing key.")
@click.option("--show", metavar="NAME", help="Print this agent's functions and stipulations.")
@key_options
def agents(delete: str | None, show: str | None, **options: Any) -> None:
    """List this key's agents, or show or delete one."""
    if delete is not None and show is not None:
        raise click.UsageError("Give --show or --delete, not both.")
    if delete is not None:
        show_fields(call("delete_agent", options, agent=delete), options)
    elif show is not None:
        _show_agent(call("read_agent", options, agent=show), options)
    elif options["as_json"]:
        print_json(call("list_agents", options))
    else:
        rows = [
            [it.agent, ", ".join(it.functions), it.facts, it.stored_bytes, it.public_key]
            for it in call("list_agents", options).agents
        ]
        print_table(["Agent", "Functions", "Facts", "Bytes", "Public key"], rows)


@click.command(epilog="Example: town atp forget --agent scout --fn value_it")
@agent_option
@click.option("--fn", multiple=True, help="A function. Repeatable, as the next two are.")
@click.option("--stipulation", multiple=True, help="A stipulation's name.")
@click.option("--uri", multiple=True, help="An exhibit's uri.")
@click.option("--prefix", help="Every uri that starts with this.")
@key_options
def forget(agent: str, prefix: str | None, **options: Any) -> None:
    """Drop some of an agent's functions or facts."""
    named = {"functions": options["fn"], "stipulations": options["stipulation"], "uris": options["uri"]}
    if prefix is None and not any(named.values()):
        raise click.UsageError("Say what to drop: --fn, --stipulation, --uri or --prefix.")
    show_fields(call("forget", options, agent=agent, prefix=prefix, **named), options)


def _show_agent(contents: Any, options: dict[str, Any]) -> None:
    if options["as_json"]:
        print_json(contents)
        return
    for source in dict.fromkeys(contents.functions.values()):
        say(f"{source.strip()}\n")
    for name, value in contents.stipulations.items():
        told = (
            f"{json.dumps(value['data'], ensure_ascii=False)} (conf {value['conf']})"
            if value
            else "(not JSON)"
        )
        say(f"S {name} = {told}")


def show_fields(response: Any, options: dict[str, Any]) -> None:
    import msgspec

    if options["as_json"]:
        print_json(response)
        return
    for name, value in msgspec.to_builtins(response).items():
        if value not in (None, []):
            say(f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")


def json_or_text(word: str) -> Any:
    from town.base.json_values import JsonError, parse_json

    try:
        return parse_json(word)
    except JsonError:
        return word


COMMANDS = (run, usage, agents, forget)
