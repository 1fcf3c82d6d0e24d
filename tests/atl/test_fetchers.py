import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio

from actors import open_background
from tests.support import is_running
from town.base.errors import InputError
from town.tasks.sandbox.fetchers import open_fetcher
from town.tasks.sandbox.run import FetchError


async def refusal(fetch, uri):
    with pytest.raises(FetchError) as caught:
        await fetch(uri, False)
    return str(caught.value)


async def test_with_no_fetcher_only_labelled_samples_answer():
    async with open_fetcher() as fetch:
        assert (await fetch("Acme Corp", False))["sample"] is True
        assert "no fetcher is turned on" in await refusal(fetch, "Globex")
    async with open_fetcher(table={}) as fetch:
        assert "not among the given facts" in await refusal(fetch, "Acme Corp")


async def test_folder_gives_its_own_visible_files_only(tmp_path):
    folder = tmp_path / "facts"
    (folder / "co").mkdir(parents=True)
    (folder / "co/acme.json").write_bytes(b'\xef\xbb\xbf{"n": 1}\r\n')
    (folder / "note.txt").write_text("hello")
    (folder / "broken.json").write_text("{")
    for private in (tmp_path / "private.txt", folder / ".env"):
        private.write_text("private")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    async with open_fetcher(table={"note.txt": "first"}, folder=folder) as fetch:
        found = [await fetch(uri, False) for uri in ("co/acme", "co/acme.json", "note.txt", "./note.txt")]
        assert found == [{"n": 1}, {"n": 1}, "first", "hello"]
        assert await refusal(fetch, "broken") == "its JSON cannot be parsed"
        outside = ["../private.txt", str(tmp_path / "private.txt"), "link.txt", "../facts/note.txt"]
        for uri in [*outside, ".env", "co", "", "a\x00", "n" * 5000]:
            assert "no such file" in await refusal(fetch, uri)


@contextmanager
def website(redirect_to=None):
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append((self.path, self.headers["Cache-Control"]))
            self.send_response({"/moved": 302, "/absent": 404}.get(self.path, 200))
            self.send_header("Location", redirect_to or "/")
            self.send_header("Content-Type", "text/plain" if self.path == "/text" else "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"n": 1}).encode())

        def log_message(self, *args):
            pass

    visits = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", visits
        finally:
            server.shutdown()


async def test_http_reaches_listed_origins_only():
    with website() as (unlisted, strays), website(redirect_to=unlisted) as (listed, visits):
        async with open_fetcher(origins=[listed]) as fetch:
            assert await fetch(f"{listed}/a?q=1", False) == {"n": 1}
            assert await fetch(f"{listed}/text", True) == '{"n": 1}'
            assert visits == [("/a?q=1", None), ("/text", "no-cache")]
            assert "404" in await refusal(fetch, f"{listed}/absent")
            assert "redirect" in await refusal(fetch, f"{listed}/moved")
            for uri in (unlisted, f"{listed}@{unlisted[7:]}/", f"{unlisted}\\@{listed[7:]}/", "acme"):
                assert "not at an origin" in await refusal(fetch, uri)
        with pytest.raises(InputError, match="more than an origin"):
            await open_fetcher(origins=[f"{listed}/only/this"]).__aenter__()
    assert strays == []


PLUGIN = """
import os, pathlib

def fetch(uri):
    if uri.endswith("pid"):
        pathlib.Path(uri + ".partial").write_text(str(os.getpid()))
        os.rename(uri + ".partial", uri)
        sum(range(10 ** 15))
    if uri == "broken":
        raise RuntimeError("password=hunter2")
    return {"a": {"n": 1}}[uri]
"""


async def test_plugin_answers_keeps_its_secrets_and_is_killed_if_it_spins(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    async with open_fetcher(plugin=f"{tmp_path}/mine.py:fetch") as fetch:
        assert await refusal(fetch, "b") == "the plugin does not know it"
        assert await refusal(fetch, "broken") == "the plugin raised RuntimeError"
        async with open_background() as nursery:
            nursery.start_soon(fetch, str(tmp_path / "pid"), False)
            while not (tmp_path / "pid").exists():
                await trio.sleep(0.01)
            assert await fetch("a", False) == {"n": 1}
        with trio.fail_after(30):
            while is_running((tmp_path / "pid").read_text()):
                await trio.sleep(0.01)


@pytest.mark.parametrize(
    ("target", "cause"),
    [("absent.py:fetch", "absent.py"), ("mine.py", "FUNCTION"), ("json:fetch", "no function fetch")],
)
async def test_plugin_that_cannot_load_is_refused_at_the_start(target, cause):
    with pytest.raises(InputError, match=cause):
        await open_fetcher(plugin=target).__aenter__()


async def test_plugin_may_answer_with_any_number_that_json_holds(tmp_path):
    (tmp_path / "mine.py").write_text("def fetch(uri):\n    return [10**20, 5.0]\n")
    async with open_fetcher(plugin=f"{tmp_path}/mine.py:fetch") as fetch:
        assert repr(await fetch("wei", False)) == repr([10**20, 5.0])
