import subprocess

from tests.support import program
from town.evidence.writer import open_writer


def test_git_takes_a_bundles_records_and_not_its_private_state(tmp_path):
    git = [program("git"), "-C", tmp_path]
    subprocess.run([*git, "init", "--quiet"], check=True)
    with open_writer(tmp_path, "track") as writer:
        (writer.state_folder() / "seller.log").write_text("my key")
        offered = subprocess.check_output([*git, "ls-files", "--others", "--exclude-standard"], text=True)
    assert "events.jsonl" in offered
    assert "state" not in offered
