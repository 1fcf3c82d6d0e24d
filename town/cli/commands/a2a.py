import sys
from pathlib import Path

import click

from town.cli.options import Seconds, Section, host_option, json_option, port_option
from town.cli.output import print_json, say
from town.cli.path_options import ca_file_option, header_option

SECTION = Section.TEST

DEFECTS = {
    "wrong_total": "semantic_result",
    "wrong_item": "semantic_result",
    "duplicate_fulfillment": "duplicate_request",
    "card_drift": "card_stability",
    "wrong_address": "card_address",
    "false_version": "card_versions",
    "crosstalk": "request_isolation",
    "no_deduplication": "message_deduplication",
    "stuck_on_disconnect": "caller_disconnect",
    "ignores_cancel": "cancellation",
    "breaks_after_cancel": "calls_after_cancel",
    "dies_on_bad_request": "bad_request_survival",
}
"""Each defect of the reference seller, and the stage that it fails."""
_DEFECT_TABLE = "\n".join(f"  {defect:23}{stage}" for defect, stage in DEFECTS.items())


@click.group("a2a", epilog="Example: town a2a test http://127.0.0.1:8940")
def command() -> None:
    """Serve the reference A2A seller, or try an A2A agent."""


@command.command(
    epilog=f"\b\nEach defect fails one stage of `town test-agent`:\n{_DEFECT_TABLE}\n\n"
    "Example: town a2a serve --defect wrong_total"
)
@host_option
@port_option(8940)
@click.option(
    "--defect",
    type=click.Choice(list(DEFECTS), case_sensitive=False),
    metavar="NAME",
    help="Break it on purpose.",
)
def serve(host: str, port: int, defect: str | None) -> None:
    """Serve the reference seller, in A2A 1.0 and 0.3."""
    import contextlib

    import trio

    from town.base.errors import CheckFailed
    from town.base.serving.hosting import listen
    from town.server.a2a.defects import Died, serve_seller

    listener = listen(host, port)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            say(f"listening on {listener.url}")
            trio.run(serve_seller, listener, defect)
    except Died:
        raise CheckFailed(f"the seller has died, as --defect {defect} has it.") from None


@command.command(epilog="Example: town a2a test http://127.0.0.1:8940")
@click.argument("url")
@click.option("--message", default="Hello from Town.", show_default=True, help="The text to send.")
@header_option
@ca_file_option
@click.option("--timeout", type=Seconds(), default=30, show_default=True, help="The total, in seconds.")
@json_option
def test(
    url: str, message: str, headers: tuple[str, ...], ca_file: Path | None, timeout: float, as_json: bool
) -> None:
    """Check an agent's card and make one round trip.

    For stages and a bundle, use `town test-agent --url`.
    """
    import msgspec
    import trio

    from town.agents.a2a.credentials import auth_headers
    from town.base.text import excerpt
    from town.path.smoke import smoke_test

    found = trio.run(smoke_test, url, message, auth_headers(headers), ca_file, timeout)
    if as_json:
        print_json({"ok": not found.problems, **msgspec.structs.asdict(found)})
    else:
        lines = [
            found.card_digest and f"Card: {excerpt(found.name)}, {found.card_digest}",
            found.endpoint and f"Endpoint: {found.endpoint}, A2A {found.version}",
            found.state and f"Answer ({found.state}): {excerpt(found.answer)}",
            *found.problems,
            "FAILED" if found.problems else "OK",
        ]
        say("\n".join(filter(None, lines)))
    sys.exit(1 if found.problems else 0)
