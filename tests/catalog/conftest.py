import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from town.base.errors import UserFacingError
from town.cli.app import town


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*args, exits=0):
        result = CliRunner().invoke(town, list(map(str, args)))
        text, code = result.output, result.exit_code
        if isinstance(result.exception, UserFacingError):
            text, code = text + str(result.exception), result.exception.exit_code
        elif result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        assert code == exits, text
        return SimpleNamespace(text=text, json=lambda: json.loads(result.stdout))

    return run
