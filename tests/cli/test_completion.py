"""Tab, in each shell that `town completion` writes for."""

import os
import subprocess
import sys

import pytest

from tests.support import program


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    for name in ("HOME", "ZDOTDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    (tmp_path / "user").mkdir()
    (tmp_path / "gate.yaml").touch()

    def run(name, script):
        done = subprocess.run(
            [program(name), "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert done.stderr == ""
        return done.stdout.splitlines()

    return run


def test_bash_completes_commands_options_and_bundled_names(shell):
    script = """
        eval "$(town completion bash)"
        offer() (COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _town_completion town; echo "${COMPREPLY[*]}")
        offer town doc; offer town atl ch; offer town run --see; offer town run lossy
        offer town test-agent --profile quote-cr; offer town test-agent --path-profile a2a-r
        offer town profiles pool-k
    """
    assert shell("bash", script) == [
        *("doctor", "check", "--seed", "lossy_market"),
        *("quote-crash-restart", "a2a-resilience", "pool-killed-winner"),
    ]


def test_fish_completes_files_and_keeps_a_description_whole(shell):
    script = """
        town completion fish | source
        complete -C 'town atl'; complete -C 'town test-agent --path-profile ga'
        complete -C 'town store restore ga'
    """
    assert shell("fish", script) == [
        "atl\tRun, check and test ATL programs in a sandbox.",
        *("gate.yaml", "gate.yaml"),
    ]


def test_zsh_completes_though_compinit_has_not_run(shell):
    # Outside the line editor, the builtin that takes the offers cannot be called.
    script = """
        eval "$(town completion zsh)"
        compadd() { print -l $completions; }
        words=(town run lossy) CURRENT=3
        $_comps[town]
    """
    assert shell("zsh", script) == ["lossy_market"]
