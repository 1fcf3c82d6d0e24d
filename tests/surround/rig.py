"""A folder with an agent in it, for a test to write and to run."""

import shlex
import shutil
import sys
from pathlib import Path
from textwrap import dedent

import yaml

from tests.support import program, statuses
from town.surround.plan import load_plan
from town.surround.runner import OUTPUT_FILE, run_trial


class Folder:
    def __init__(self, path, **defaults):
        self.path, self.defaults = path, defaults
        path.mkdir()
        shutil.copy(Path(__file__).with_name("prelude.py"), path)

    def python(self, source, name="agent.py"):
        """Write an agent, and return the command that runs it with the nonce."""
        (self.path / name).write_text(f"from prelude import *\n{dedent(source)}")
        return f"{shlex.quote(sys.executable)} {name} $nonce"

    def node(self, source):
        (self.path / "agent.mjs").write_text(dedent(source))
        return f"{shlex.quote(program('node'))} agent.mjs $nonce"

    def profile(self, command, *faults, **keys):
        whole = {"kind": "surround", "command": command, "call": "command", "faults": list(faults)}
        (file := self.path / "town.yaml").write_text(yaml.safe_dump(whole | self.defaults | keys))
        return file

    def run(self, command, *faults, **keys):
        return Ran(
            run_trial(load_plan(str(self.profile(command, *faults, **keys))), self.path.parent / "runs")
        )


class Ran:
    def __init__(self, trial):
        self.verdict, self.history, self.bundle = trial.verdict, trial.history, trial.bundle
        self.output = (trial.bundle.path / "state" / OUTPUT_FILE).read_text()
        self.statuses = statuses(trial.stages)
        self.notes = {stage.name: stage.note for stage in trial.stages}
        self.broken = {it.stage.name: it for it in trial.rulings if it.stage.status == "failed"}
        self.answers = [it.answer for it in trial.history.answers]
        self.remarks = " ".join(trial.bundle.run.config["notes"])

    def places(self, request="first"):
        return [event.detail["to"] for event in self.history.calls(request)]

    def __repr__(self):
        amiss = {
            name: self.notes[name] for name, it in self.statuses.items() if it not in ("passed", "not_tested")
        }
        return f"<{self.verdict}: {amiss} {self.output[-2000:]}>"
