import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from town.base.errors import InputError
from town.base.files import create_secret, write_atomically
from town.base.places import home
from town.base.text import counted, excerpt, printable, unknown


def test_a_failed_write_leaves_the_old_content_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_descriptor):
        raise OSError("no space")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_write_keeps_links_and_private_permissions(tmp_path):
    target, link = tmp_path / ("n" * 250), tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (
        True,
        b"new",
        0o600,
    )


def test_a_write_keeps_permissions_that_the_umask_forbids(tmp_path):
    (shared := tmp_path / "shared").touch()
    shared.chmod(0o666)
    write_atomically(shared, b"new")
    assert stat.S_IMODE(shared.stat().st_mode) == 0o666


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"through")
        assert reader.read() == b"through"


def test_racers_agree_on_one_private_secret(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        kept = set(pool.map(lambda number: create_secret(tmp_path / "key", b"%d" % number), range(8)))
    assert len(kept) == 1
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600]


def test_home_is_private_and_a_bad_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TOWN_HOME", str(tmp_path / "new"))
    assert stat.S_IMODE(home().stat().st_mode) == 0o700
    (tmp_path / "file").touch()
    monkeypatch.setenv("TOWN_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match="Set TOWN_HOME"):
        home()


def test_text_cannot_drive_a_terminal():
    assert printable("é\t\x1b[2J\r\u202e\ud800\n") == "é\t\\x1b[2J\\r\\u202e\\ud800\n"


@given(st.text(st.characters()))
def test_an_excerpt_is_one_short_line_that_can_be_written(text):
    shown = excerpt(text)
    assert len(shown.splitlines()) == 1
    assert len(shown.encode().decode()) < 110


def test_an_unknown_name_gets_the_nearest_or_the_list():
    assert unknown("role", "Seler", ["buyer", "seller"]) == 'unknown role "Seler". Did you mean "seller"?'
    assert unknown("role", "x", ["seller", "buyer"]) == 'unknown role "x". Use one of: buyer, seller.'


def test_counts_agree_with_their_nouns():
    assert [counted(1, "run"), counted(1200, "run")] == ["1 run", "1,200 runs"]
