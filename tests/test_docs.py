"""Every `sh` block of the manual is run, page by page, in a scratch folder that holds a copy of examples/.

A block's first line may be `# exits N`, or `# in another terminal`, which starts a server and sets $URL.
`<!-- file: NAME -->` before a block writes it to NAME.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("spec/**/*.md"), *ROOT.glob("sdk/*/*.md")]
)
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def pages(having):
    chosen = [page for page in PAGES if having in page.read_text()]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def start_server(script, stack, **options):
    server = subprocess.Popen(
        ["bash", "-ec", script], stdout=subprocess.PIPE, start_new_session=True, **options
    )
    stack.enter_context(server)
    stack.callback(stop_group, server)
    return next(line for line in server.stdout if line.startswith("listening on ")).split()[2]


def stop_group(server):
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGTERM)


@pages("```sh\n")
def test_the_commands_of_a_page_work(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    folders = [Path(sys.executable).parent, os.environ["PATH"]]
    env = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    options = {"cwd": tmp_path, "env": env, "text": True, "stdin": subprocess.DEVNULL}
    with ExitStack() as servers:
        for name, language, text in BLOCK.findall(page.read_text()):
            if name:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(text)
            elif language == "sh" and text.startswith("# in another terminal"):
                env["URL"] = start_server(text, servers, **options)
            elif language == "sh":
                expected = re.match(r"# exits (\d+)", text)
                done = subprocess.run(["bash", "-ec", text], capture_output=True, **options)
                assert done.returncode == (int(expected[1]) if expected else 0), (
                    text + done.stdout + done.stderr
                )


@pages("](")
def test_the_links_of_a_page_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for target, anchor in re.findall(
        r"\]\((?!\w+:)([^)#\s]*)(?:#([^)]+))?\)", re.sub("`[^`\n]*`", "", prose)
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], anchor
