"""The options that describe an agent on the command line. Each is a key of a Surround profile."""

import os
import shlex
from typing import Any

import click

from town.base.errors import InputError
from town.cli.option_groups import GroupsOptions
from town.cli.options import stacked

_COMMAND = "town.agent_command"
_NAMES = (
    "post",
    "body",
    "headers",
    "answer",
    "poll",
    "until",
    "a2a",
    "mcp",
    "request",
    "env",
    "reach",
    "observe",
    "tool",
    "openapi",
    "recording",
    "unsealed",
)

agent_options = stacked(
    click.option("--post", metavar="PATH", help="The agent is a web server: POST to this path."),
    click.option("--body", metavar="JSON", help="What to send with --post, or the arguments for --mcp."),
    click.option(
        "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Send this with --post."
    ),
    click.option("--answer", metavar="FIELD", help="Where in the reply the answer is, as a dotted path."),
    click.option("--poll", metavar="PATH", help="It finishes later: GET this path until --until holds."),
    click.option("--until", metavar="FIELD=VALUE", help="What a finished job has, such as status=done."),
    click.option("--a2a", metavar="TEXT", help="It is an A2A agent: send this message."),
    click.option("--mcp", metavar="TOOL", help="It is an MCP server: call this tool."),
    click.option("--request", metavar="TEXT", help="What $request stands for."),
    click.option(
        "--env", multiple=True, metavar="NAME[=VALUE]", help="Set a variable, or pass on a secret one."
    ),
    click.option("--reach", multiple=True, metavar="HOST[:PORT]", help="Let it dial this real server."),
    click.option("--observe", multiple=True, metavar="FILE[:SQL]", help="Count effects in its SQLite file."),
    click.option("--tool", multiple=True, metavar="NAME", help="Have the model call only these tools."),
    click.option("--openapi", metavar="FILE", help="Answer for its services as this document says."),
    click.option("--recording", metavar="FILE", help="Answer as this recording, or HAR file, does."),
    click.option("--unsealed", is_flag=True, help="Run it even where no seal can hold it."),
)


class TakesAnAgent(GroupsOptions):
    """All that follows `--` is the command that starts the agent."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        words = args[split + 1 :]
        is_a_file = len(words) == 1 and words[0].endswith((".yaml", ".yml", ".json"))
        ctx.meta[_COMMAND] = [] if is_a_file else words
        return super().parse_args(ctx, args if is_a_file else args[:split])


def take_overrides(options: dict[str, Any]) -> None:
    """Replace these options with one, `overrides`. Raises `InputError`."""
    given = {name: value for name in _NAMES if (value := options.pop(name))}
    words = click.get_current_context().meta[_COMMAND]
    if len(ways := [name for name in ("post", "a2a", "mcp") if name in given]) > 1:
        raise InputError(f"--{ways[0]} and --{ways[1]} are two ways to call the agent. Use one.")
    keys = {
        "command": shlex.join(words),
        "call": "a2a" if "a2a" in given else _call(given),
        "request": given.get("a2a") or given.get("request"),
        "env": {
            name: value if is_set else f"${name}"
            for name, is_set, value in (it.partition("=") for it in given.get("env", ()))
        },
        "reach": list(given.get("reach", ())),
        "observe": {
            file: {"sqlite": file, "query": query}
            for file, _, query in (it.partition(":") for it in given.get("observe", ()))
        },
        "improvise": list(given.get("tool", ())),
        "openapi": given.get("openapi") and os.path.abspath(given["openapi"]),
        "recording": given.get("recording") and os.path.abspath(given["recording"]),
        "seal": "unsealed" in given and "none",
    }
    options["overrides"] = {key: value for key, value in keys.items() if value}


def _call(given: dict[str, Any]) -> dict[str, Any]:
    call: dict[str, Any] = {name: given[name] for name in ("post", "mcp", "answer", "poll") if name in given}
    if "body" in given:
        call["arguments" if "mcp" in given else "body"] = _json("--body", given["body"])
    if until := given.get("until"):
        field, _, value = until.partition("=")
        is_json = value in ("true", "false", "null") or value.isdecimal()
        call["until"] = (
            _json("--until", until)
            if until.startswith("{")
            else {field: _json("--until", value) if is_json else value}
        )
    if headers := given.get("headers"):
        call["headers"] = {
            name.strip(): value.strip() for name, _, value in (it.partition(":") for it in headers)
        }
    if call.keys() - {"headers"} and not call.keys() & {"post", "mcp"}:
        raise InputError("say where that goes, with --post PATH or --mcp TOOL.")
    return call


def _json(option: str, text: str) -> Any:
    from town.base.json_values import JsonError, parse_json

    try:
        return parse_json(text)
    except JsonError as error:
        raise InputError(
            f"{option} {error} as JSON. Put it in single quotes, so that the shell leaves $nonce."
        ) from None
