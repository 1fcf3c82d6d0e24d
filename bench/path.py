"""The Path, as whole commands against the reference seller on loopback."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator

from bench.measure import TOWN, Figure, command_seconds, median_of, seconds

_TARGETS_S = {"a2a-capability-fulfillment": 0.8, "a2a-resilience": 5.0}
_NOTES = {"a2a-resilience": "the seller takes 0.3 s over each of its tasks"}


def run(quick: bool) -> Iterator[Figure]:
    serve = [TOWN, "a2a", "serve", "--port", "0"]
    with tempfile.TemporaryDirectory() as out, subprocess.Popen(serve, stdout=subprocess.PIPE) as seller:
        try:
            assert seller.stdout is not None
            url = seller.stdout.readline().split()[-1].decode()
            subprocess.run([TOWN, "a2a", "test", url], check=True, capture_output=True)
            for profile, target_s in _TARGETS_S.items():
                argv = [TOWN, "test-agent", "--url", url, "--path-profile", profile, "--out", out]
                taken_s = command_seconds(argv, 1 if quick else 7)
                yield Figure(
                    f"`town test-agent --url`, {profile}",
                    "s",
                    taken_s,
                    target=f"{target_s:g} s",
                    met=taken_s <= target_s,
                    note=_NOTES.get(profile, ""),
                )
        finally:
            seller.terminate()
        yield _overrun(out, 1 if quick else 5)


def _overrun(out: str, repeats: int) -> Figure:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        argv = [TOWN, "test-agent", "--url", url, "--timeout", "1", "--out", out]

        def time_out() -> None:
            assert b"a2a_timeout" in subprocess.run(argv, capture_output=True).stdout

        over_s = median_of(repeats, lambda: seconds(time_out)) - 1
    return Figure(
        "Path run past its `--timeout`, on a silent agent", "s", over_s, target="1 s", met=over_s <= 1
    )
