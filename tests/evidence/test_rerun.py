import subprocess

from town.evidence.rerun import flags, town_command


def test_a_rerun_hides_the_home_folder_and_a_shell_still_finds_the_file(monkeypatch):
    monkeypatch.setenv("HOME", "/home/private")
    words = ["run", "/home/private/my plans/$a.yaml", "/home/private2/b.py", "~/c"]
    command = town_command(words)
    assert "/home/private/" not in command
    shell = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True)
    assert shell.stdout.splitlines() == ["town", *words]


def test_only_flags_that_are_set_are_spelled():
    given = {"--a": True, "--b": False, "--c": None, "--d": 5.0, "--e": 1}
    assert flags(given) == ["--a", "--d", "5", "--e", "1"]
