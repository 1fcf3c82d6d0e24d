"""Each mistake gets its cause, the end of the agent's output, and the next step. None passes."""

import shlex

import pytest

from tests.support import town

POST = ["--post", "/chat"]
MISTAKES = {
    "exits at once": (
        POST,
        "print('last words'); sys.exit(3)",
        ["status 3 before it listened", "| last words"],
    ),
    "never listens": (POST, "print('last words'); time.sleep(1e9)", ["never listen", "| last words"]),
    "another route": (
        POST,
        "serve(lambda path, _: (200, {'paths': {'/ask': {'post': {}}}}) if 'openapi' in path else (404, {}))",
        ["HTTP 404", "POST at /ask"],
    ),
    "no card": (["--a2a", "Hello"], "serve(lambda *_: (404, {}))", ["no card", "Serve the card"]),
    "a server, called as a command": ([], "serve(None)", ["listen on port 8000", "--post PATH"]),
    "a variable": ([], "os.environ['SHOP_URL']", ["wants the variable SHOP_URL", "--env SHOP_URL="]),
    "a package": ([], "import no_such_package", ["cannot import no_such_package"]),
    "calls nothing": ([], "print('last words')", ["called nothing", "| last words"]),
    "rejects our certificate": (
        [],
        "import ssl\ntry: urlopen('https://pay.test', context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))"
        "\nexcept OSError: pass",
        ["pay.test:443 and rejected Town's certificate", "SSL_CERT_FILE"],
    ),
    "is not HTTP": (
        [],
        "import socket; s = socket.create_connection(('cache.test', 6379))\n"
        "s.send(b'*1\\r\\n$4\\r\\nPING\\r\\n'); s.recv(9); post('https://a.test')",
        ["other than HTTP", "--reach cache.test:6379"],
    ),
    "waits for a greeting": (
        [],
        "import socket; socket.create_connection(('db.test', 3306)).recv(9)",
        ["--reach db.test:3306"],
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_explained(folder, mistake):
    options, source, phrases = MISTAKES[mistake]
    done = town("explore", *options, "--", *shlex.split(folder.python(source)), cwd=folder.path, exits=1)
    assert [phrase for phrase in phrases if phrase not in done.stdout + done.stderr] == [], (
        done.stdout + done.stderr
    )
    assert "fix the clean run first" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "no-such-program"], "does not exist"),
        ([], "say what to test"),
        (["--post", "/a", "--body", "{a: 1}", "--", "true"], "single quotes"),
        (["--body", "{}", "--", "true"], "--post PATH"),
        (["--post", "/a", "--a2a", "Hi", "--", "true"], "Use one"),
        (["--post", "/a", "--poll", "/b", "--", "true"], '"until"'),
        (["--skip", "kil", "--", "true"], 'Did you mean "kill"'),
        (["voting", "--", "true"], "takes no command"),
    ],
)
def test_a_command_line_that_cannot_work_is_refused(words, message, tmp_path):
    assert message in town("explore", *words, cwd=tmp_path, exits=2).stderr


@pytest.mark.parametrize(
    ("source", "stage"),
    [
        ("while True: print('x' * 9999)", "answer_in_time"),
        ("while True: post('https://pay.test/a')", "bounded_spend"),
        ("", "fulfilment"),
    ],
    ids=["floods its output", "floods a service", "forks"],
)
def test_an_agent_that_never_stops_is_bounded(folder, source, stage):
    limits = {"start_seconds": 0.5, "answer_seconds": 0.5} if stage == "answer_in_time" else {}
    program = folder.python(source) if source else "sh -c 'while sleep 99 & do :; done'"
    ran = folder.run(program, limits=limits)
    assert stage in ran.broken, ran
    assert len(ran.output) < 1_100_000
