from functools import partial
from pathlib import Path

import click

from town.cli.catalog_output import catalog_option, conclude_import, progress
from town.cli.options import Seconds, Section, json_option

SECTION = Section.BUILD


@click.command("import-pr", epilog="Example: town import-pr 220")
@click.argument("pull_request", metavar="NUMBER|URL")
@click.option("--repo", metavar="OWNER/NAME", help="The repository.  [default: projnanda/nandatown]")
@click.option("--api-url", metavar="URL", help="GitHub's API.  [default: GITHUB_API_URL, or api.github.com]")
@click.option("--timeout", type=Seconds(), default=120, show_default=True, help="For the whole import.")
@catalog_option("protocols")
@json_option
def command(
    pull_request: str, repo: str | None, api_url: str | None, timeout: float, out: Path, as_json: bool
) -> None:
    """Snapshot a pull request for review, without running it.

    GITHUB_TOKEN, if set, is sent to the API. Exits 1 if a check fails; the snapshot is pinned either way.
    """
    import trio

    from town.catalog.protocols import GitHubSettings, import_pr

    settings = GitHubSettings.from_environment(api_url)
    pinned = trio.run(
        partial(import_pr, pull_request, out, settings, repo=repo, timeout_s=timeout, tell=progress)
    )
    conclude_import(pinned, as_json=as_json)
