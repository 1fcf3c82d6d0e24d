"""A private PostgreSQL or Redis in a scratch folder, which can be crashed, paused and started again."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

USER = "keeper"
PASSWORD = "s3cret-pa55word"


class NotInstalled(Exception):
    pass


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if found := shutil.which(name) or (debian and str(debian[-1])):
        return found
    raise NotInstalled(name)


@contextmanager
def reserved_port():
    """A free loopback port. On Linux it stays ours while no server listens on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield port


class Server:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.process = None
        self.as_owner = {}

    def url(self, **options):
        """Each call names a new, empty store, unless it is given a namespace."""
        options = {"namespace": f"town_{secrets.token_hex(4)}"} | options
        return f"{self.base_url}?{'&'.join(f'{name}={value}' for name, value in options.items())}"

    def start(self):
        log = self.folder / "server.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                self.argv, stdout=output, stderr=output, cwd=self.folder, **self.as_owner
            )
        while "ready to accept" not in log.read_text().lower():
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.01)

    def crash(self):
        """It gets no chance to save anything."""
        self.process.send_signal(self.crash_signal)
        self.process.wait()

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        listed = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True).stdout
        children = list(map(int, listed.split()))
        try:
            for child in children:
                os.kill(child, signal.SIGSTOP)
            yield
        finally:
            for pid in (*children, self.process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)


class Postgres(Server):
    crash_signal = signal.SIGQUIT

    def __init__(self, folder, port, primary):
        super().__init__(folder, port)
        self.base_url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self.as_owner = {"user": "nobody", "extra_groups": []}
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        options = f"-D data -U {USER} --pwfile password -A password -E UTF8 --no-locale --no-sync"
        argv = [_program("initdb"), *options.split()]
        if primary:
            argv = [_program("pg_basebackup"), "-D", "data", "-RN", "-c", "fast", "-d", primary.base_url]
        subprocess.run(argv, cwd=folder, check=True, capture_output=True, **self.as_owner)
        self.argv = [_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]

    def command(self, statement):
        argv = [_program("psql"), "-XAtc", statement, self.base_url]
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


class Redis(Server):
    crash_signal = signal.SIGKILL

    def __init__(self, folder, port, primary):
        super().__init__(folder, port)
        self.base_url = f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        options = (
            f"--bind 127.0.0.1 --port {port} --requirepass {PASSWORD} --appendonly yes --appendfsync always"
        )
        options += f" --masterauth {PASSWORD} --repl-diskless-sync-delay 0"
        if primary:
            options += f" --replicaof 127.0.0.1 {primary.port}"
        self.argv = [_program("redis-server"), "--save", "", *options.split()]

    def command(self, *words):
        import redis

        with redis.Redis.from_url(self.base_url, decode_responses=True, protocol=2) as client:
            return client.execute_command(*words)


@contextmanager
def start_server(kind, primary=None):
    """`kind` is `postgres` or `redis`. With a `primary`, this is its replica. Raises `NotInstalled`."""
    with tempfile.TemporaryDirectory(prefix="town-store-") as folder, reserved_port() as port:
        server = {"postgres": Postgres, "redis": Redis}[kind](Path(folder), port, primary)
        server.start()
        try:
            yield server
        finally:
            server.crash()
