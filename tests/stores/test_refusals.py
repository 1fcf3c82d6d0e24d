"""Stores that are wrong, unsafe, gone or hung."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trio

from protocol.refusals import Refused
from tests.stores.nodes import TEXTS, open_node, until
from tests.stores.servers import PASSWORD, USER, Postgres, reserved_port
from tests.support import town
from town.base.errors import InputError
from town.coordinator.stores import StoreError, open_store


async def refusal_of(address, **options):
    with pytest.raises(InputError) as caught:
        async with open_store(address, **options):
            pass
    message = str(caught.value)
    assert PASSWORD not in message
    assert USER not in message
    return message


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (f"mysql://{USER}:{PASSWORD}@127.0.0.1/town", "no kind that Town knows"),
        (f"postgresql:/{USER}:{PASSWORD}@127.0.0.1/town", "no kind that Town knows"),
        (f"host=127.0.0.1 password={PASSWORD}", "no kind that Town knows"),
        (f"postgresql://{USER}:{PASSWORD}/x@127.0.0.1/town", "Percent-encode"),
        (f"postgresql://{USER}:1?{PASSWORD}@127.0.0.1/town", "Percent-encode"),
        (f"redis://:1#{PASSWORD}@127.0.0.1", "Percent-encode"),
        (f"redis://:{PASSWORD}@127.0.0.1/town", "number of a database"),
        ("redis://127.0.0.1?namespace=a;drop", "namespace takes"),
        ("redis://127.0.0.1?timeout=nan", "timeout takes"),
        ("redis://127.0.0.1?allow_data_loss=sure", "true or false"),
    ],
)
async def test_a_mistyped_url_is_explained_and_makes_no_file(typed, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with reserved_port() as port:
        assert cause in await refusal_of(typed.replace("127.0.0.1", f"127.0.0.1:{port}"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("scheme", ["postgresql", "redis"])
async def test_an_unreachable_store_is_named_without_its_credentials(scheme):
    with reserved_port() as port:
        message = await refusal_of(f"{scheme}://{USER}:{PASSWORD}@127.0.0.1:{port}/0")
    assert message.startswith(f"{scheme}://127.0.0.1:{port}/0: the store cannot be opened")


def test_the_daemon_does_not_start_without_its_store():
    with reserved_port() as port:
        done = town("serve", "--port", 0, "--store", f"postgresql://a:{PASSWORD}@127.0.0.1:{port}/x", exits=2)
    assert "Connection refused" in done.stderr
    assert PASSWORD not in done.stdout + done.stderr


async def test_a_wrong_password_or_option_is_refused(server, monkeypatch):
    assert "password" in await refusal_of(server.url().replace(PASSWORD, PASSWORD + "x"))
    assert "namspace" in await refusal_of(server.url(namspace="typo"))
    monkeypatch.setenv("TOWN_STORE_PASSWORD", PASSWORD)
    async with open_store(server.url().replace(f":{PASSWORD}", "")) as store:
        assert await store.heads() == {}


async def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    monkeypatch.delitem(sys.modules, "town.coordinator.stores.postgres", raising=False)
    with reserved_port() as port:
        assert "agent-town[postgres]" in await refusal_of(f"postgresql://127.0.0.1:{port}/town")


async def test_a_store_that_must_exist_is_not_created(address):
    for _ in range(2):
        assert "no Town store here" in await refusal_of(address, create=False)


async def test_a_newer_server_store_is_refused_untouched(server):
    url = server.url(namespace="newer")
    async with open_store(url):
        pass
    if isinstance(server, Postgres):
        upgrade, version = ["UPDATE newer.town_format SET version = 99"], ["TABLE newer.town_format"]
    else:
        upgrade, version = ["SET", "newer:format", 99], ["GET", "newer:format"]
    server.command(*upgrade)
    assert "its format, 99, is newer" in await refusal_of(url)
    assert server.command(*version) == "99"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"PRAGMA application_id = {int.from_bytes(b'TOWN')}; PRAGMA user_version = 99", "is newer"),
        ("CREATE TABLE log (line)", "not a Town store"),
    ],
)
async def test_a_newer_or_foreign_file_is_refused_untouched(script, cause, new_address):
    path = Path(new_address("sqlite"))
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    before = path.read_bytes()
    assert cause in await refusal_of(str(path))
    assert path.read_bytes() == before


async def test_a_folder_or_a_text_file_is_no_store(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 20)
    assert "not a database" in await refusal_of(str(tmp_path / "notes.txt"))
    assert "cannot be opened: it is not a file" in await refusal_of(str(tmp_path))


async def test_someone_elses_schema_is_refused(server_of):
    server = server_of("postgres")
    server.command("CREATE SCHEMA theirs; CREATE TABLE theirs.log (line text)")
    assert "not a Town store" in await refusal_of(server.url(namespace="theirs"))


async def test_a_plain_role_can_use_its_own_schema_and_commits_durably(server_of):
    server = server_of("postgres")
    server.command(
        f"CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA given AUTHORIZATION plain;"
        "ALTER ROLE plain SET synchronous_commit = off"
    )
    assert "permission denied" in await refusal_of(server.url().replace(USER, "plain"))
    async with open_store(server.url(namespace="given").replace(USER, "plain")) as store:
        server.command("ALTER TABLE given.log ADD CHECK (current_setting('synchronous_commit') = 'on')")
        assert await store.append("a", 1, b"entry")


async def test_a_postgres_without_fsync_is_refused(server_of):
    async def set_fsync(value):
        server.command(f"ALTER SYSTEM SET fsync = {value}")
        server.command("SELECT pg_reload_conf()")
        await until(lambda: server.command("SHOW fsync") == value)

    server = server_of("postgres")
    await set_fsync("off")
    try:
        assert "fsync off" in await refusal_of(server.url())
    finally:
        await set_fsync("on")


@pytest.mark.parametrize(
    ("setting", "unsafe", "safe"),
    [
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
    ],
)
async def test_a_redis_that_may_lose_writes_needs_the_operators_word(setting, unsafe, safe, server_of):
    server = server_of("redis")
    server.command("CONFIG SET", setting, unsafe)
    try:
        assert f"`{setting} {safe}`" in await refusal_of(server.url())
        async with open_store(server.url(allow_data_loss="true")) as store:
            assert await store.append("a", 1, b"entry")
    finally:
        server.command("CONFIG SET", setting, safe)


async def test_a_redis_that_refuses_wake_ups_is_polled(server_of):
    server, heard = server_of("redis"), []
    server.command("ACL SETUSER", "deaf", "on", f">{PASSWORD}", "~*", "+@all", "resetchannels")
    url = server.url().replace("//:", "//deaf:")
    async with open_store(url) as one, open_store(url) as two:
        with one.watching("a", heard.append):
            assert await two.append("a", 1, b"entry")
            await until(lambda: heard)


async def test_a_hung_server_fails_calls_and_then_serves_again(server):
    async def patiently(call):
        while True:
            try:
                return await call()
            except Refused:
                await trio.sleep(0.02)

    url, heard = server.url(), []
    async with open_node(url) as node, open_store(url) as other:
        await node.add("before")
        object.__setattr__(node.store.address, "timeout_s", 0.2)
        with node.store.watching("b", heard.append):
            with server.paused():
                with pytest.raises(Refused, match="store failed") as caught:
                    await node.add("unknown")
                assert caught.value.code == "unavailable"
                with pytest.raises(StoreError):
                    await node.store.load_snapshot("a")
            object.__setattr__(node.store.address, "timeout_s", 10)
            assert await patiently(lambda: node.ask(TEXTS)) in (["before"], ["before", "unknown"])
            await other.append("b", 1, b"entry")
            await until(lambda: heard)
