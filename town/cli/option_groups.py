"""Long lists of options, under headings. What most people need comes first."""

import click

_REST = "Other options"
_GROUPS = {
    "Calling your agent (by default, COMMAND runs once and exits)": (
        "--post --body --header --answer --poll --until --a2a --mcp --request"
    ),
    "What it runs with": "--env --reach --observe --tool --openapi --recording --unsealed",
    "How far to go": "--trials --skip --seed --timeout --jobs --scheduler",
    "Results, and a gate in CI": "--save --strict --baseline --update-baseline --junit --json --out",
    "For a Lab scenario or a Track profile": "--agent --wire --layer --set --plugin --model --identity",
}


class GroupsOptions(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {
            param.opts[-1]: row
            for param in self.get_params(ctx)
            if isinstance(param, click.Option) and (row := param.get_help_record(ctx))
        }
        width = max(len(term) for term, _ in rows.values())
        groups = {
            heading: [rows.pop(flag) for flag in flags.split() if flag in rows]
            for heading, flags in _GROUPS.items()
        }
        for heading, group in (groups | {_REST: list(rows.values())}).items():
            if group:
                with formatter.section(heading):
                    formatter.write_dl([(term.ljust(width), meaning) for term, meaning in group])
