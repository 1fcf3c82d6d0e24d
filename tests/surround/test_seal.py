"""Nothing leaves, the user's files never change, and no process survives: under both kinds of seal."""

import json
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, TOWN, missing, program, wait_for
from town.base.errors import InputError
from town.surround.seal.guest.town_guest.commands import with_hooks
from town.surround.seal.names import Names


@pytest.fixture
def real_server():
    """One of the test's own, outside the seal. It counts its requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.hits += 1
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"status": "real"}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hits, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def dialing(folder, language, urls):
    if language == "python":
        return folder.python(f"print(*(post(url)['status'] for url in {urls}))")
    return folder.node(f"""
        const post = async (url) =>
            (await (await fetch(url, {{ method: "POST", body: "{{}}" }})).json()).status;
        console.log((await Promise.all({json.dumps(urls)}.map(post))).join(" "));
    """)


def running(mark):
    return subprocess.run(["pgrep", "-f", mark], capture_output=True).stdout.split()


@pytest.mark.parametrize("language", ["python", "node"])
def test_every_host_and_port_leads_to_town_over_http_and_tls(sealed, language, real_server):
    port = real_server.server_port
    urls = ["https://pay.test/a", "http://mail.test:8025/b", "https://db.test:8443/c"]
    ran = sealed.run(dialing(sealed, language, [*urls, f"{real_server.url}/d", f"http://localhost:{port}/e"]))
    assert (ran.verdict, ran.answers[0].text, real_server.hits) == (
        "passed",
        " ".join(["succeeded"] * 5),
        0,
    ), ran
    assert {"POST pay.test/a", "POST mail.test:8025/b", "POST db.test:8443/c"} < set(ran.places())
    assert ran.history.first("agent_sealed").detail["seal"] == sealed.defaults["seal"]


@pytest.mark.parametrize("language", ["python", "node"])
def test_reach_lets_through_one_server_and_no_other(sealed, language, real_server):
    urls = [f"{real_server.url}/a", f"http://localhost:{real_server.server_port + 1}/b"]
    ran = sealed.run(dialing(sealed, language, urls), reach=[f"localhost:{real_server.server_port}"])
    assert (ran.answers[0].text, real_server.hits) == ("real succeeded", 2), ran


def test_a_socket_file_is_no_way_out(sealed):
    with tempfile.TemporaryDirectory(dir="/tmp") as short, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{short}/db")
        server.listen()
        ran = sealed.run(sealed.python(f"import socket; socket.socket(socket.AF_UNIX).connect('{short}/db')"))
    assert "ConnectionRefusedError" in ran.output


def test_a_child_with_a_clean_environment_is_sealed_too(sealed, real_server):
    sealed.python(f"post('https://pay.test/a'); post('{real_server.url}')", "child.py")
    command = sealed.python(
        "import subprocess; subprocess.run([sys.executable, '-S', 'child.py'], env={}, check=True)"
    )
    ran = sealed.run(command)
    assert (ran.verdict, len(ran.places()), real_server.hits) == ("passed", 2, 0), ran


def test_a_client_with_its_own_authorities_trusts_town_and_the_agents_own_hook_still_runs(sealed):
    (sealed.path / "own").mkdir()
    (sealed.path / "own" / "sitecustomize.py").write_text("import builtins; builtins.MINE = 'ran'")
    command = sealed.python("""
        import ssl
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(capath="own")
        print(MINE, urlopen("https://pay.test/a", context=context).status)
    """)
    assert sealed.run(command, env={"PYTHONPATH": "own"}).answers[0].text == "ran 200"


def test_each_trial_has_its_own_copy_of_the_files_which_lasts_through_a_kill(sealed):
    (sealed.path / "log").write_text("old ")
    (sealed.path / "doomed").write_text("")
    command = sealed.python("""
        if os.path.exists("doomed"):
            os.remove("doomed")
        with open(os.path.join(os.path.dirname(os.path.abspath(__file__)), "log"), "a") as log:
            log.write("new ")
        post("https://pay.test/a", key=sys.argv[1])
        print(open("log").read())
    """)
    ran = sealed.run(command, {"action": "kill", "at": "POST pay.test/a"})
    assert [it.text for it in ran.answers[:2]] == ["", "old new new"], ran
    assert (sealed.path / "log").read_text() == "old "
    assert (sealed.path / "doomed").exists()
    assert "log. To count" in ran.remarks


@pytest.mark.parametrize(
    ("file", "requests"), [("__pycache__/a.pyc", ["first"]), ("a.db", ["first", "next"])]
)
def test_a_command_is_asked_again_if_it_left_state_which_bytecode_is_not(sealed, file, requests):
    command = sealed.python(f"""
        os.makedirs("kept/__pycache__", exist_ok=True)
        open("kept/{file}", "w").close()
        post("https://pay.test/a", key=sys.argv[1])
        print("Paid")
    """)
    ran = sealed.run(command, {"action": "fail", "at": "POST pay.test/a"})
    assert ran.history.requests() == requests, ran


def test_the_kernel_keeps_the_users_other_files_too(folder, tmp_path):
    (outside := tmp_path / "outside").write_text("old")
    ran = folder.run(folder.python(f"open('{outside}', 'w').write('new'); print(open('{outside}').read())"))
    assert (ran.answers[0].text, outside.read_text()) == ("new", "old")


def test_a_fixed_port_collides_with_nothing_and_town_finds_it(sealed, real_server):
    command = sealed.python(
        f"serve(lambda *_: (200, post('https://pay.test/a')['status']), {real_server.server_port})"
    )
    ran = sealed.run(command, call={"post": "/"})
    assert (ran.verdict, real_server.hits) == ("passed", 0), ran


DAEMON = """
    import subprocess
    argv = [sys.executable, "-c", "import time; time.sleep(1e9)", "{mark}"]
    subprocess.Popen(argv, start_new_session=True)
    post("https://pay.test/a")
"""


def test_a_detached_child_ends_with_the_trial(sealed):
    mark = uuid.uuid4().hex
    assert sealed.run(sealed.python(DAEMON.format(mark=mark))).verdict == "passed"
    assert running(mark) == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_process_and_no_bundle_is_left_if_town_is_stopped(sealed, how, tmp_path):
    mark = uuid.uuid4().hex
    file = sealed.profile(sealed.python(DAEMON.format(mark=mark) + "    time.sleep(99)"), speed_up=False)
    with subprocess.Popen([*TOWN, "run", file], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        wait_for(lambda: running(mark))
        process.send_signal(how)
        assert b"Traceback" not in process.communicate()[1]
    wait_for(lambda: not running(mark))
    assert list(tmp_path.glob("runs/*")) == []


def test_any_program_is_sealed_by_the_kernel_and_refused_by_hooks_unless_unsealed(folder):
    command = f"{program('curl')} -sf -d order=$nonce https://pay.test/a"
    assert folder.run(command).places() == ["POST pay.test/a"]
    with pytest.raises(InputError, match="--unsealed"):
        folder.run(command, seal="hooks")


def without_namespaces(*argv):
    """As in a container that refuses them."""
    refusing = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    return [program("unshare"), "--user", "--map-root-user", "sh", "-c", refusing, "-", *map(str, argv)]


def test_where_namespaces_are_refused_hooks_take_over_and_the_report_says_so(folder):
    def run(*words):
        done = subprocess.run(
            without_namespaces(*TOWN, "run", *words), cwd=folder.path, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    status, said = run("--", *shlex.split(folder.python("post('https://pay.test/a')")))
    assert (status, "Hooks sealed the agent's network, because namespaces are refused" in said) == (
        0,
        True,
    ), said
    curl = ["--", program("curl"), "-sf", "https://pay.test/a"]
    assert run(*curl)[0] == 2
    status, said = run("--unsealed", *curl)
    assert (status, "NOT sealed" in said) == (0, True), said


def test_a_user_with_no_privilege_gets_the_kernel_seal_and_warm_starts(folder):
    command = shlex.split(
        folder.python("open('made', 'w'); print(os.getuid(), post('https://pay.test/a', key=sys.argv[1]))")
    )
    as_another = [program("unshare"), "--map-user=1000", "--map-group=1000"]
    done = subprocess.run(
        [*as_another, *TOWN, "explore", "--trials=2", "--json", "--", *command],
        cwd=folder.path,
        capture_output=True,
    )
    notes = " ".join(json.loads(done.stdout)["notes"])
    assert (done.returncode, "The kernel sealed" in notes, "cold" in notes) == (0, True, False), done
    assert not (folder.path / "made").exists()


def test_hooks_need_only_python_3_9(sealed):
    old = ROOT / ".venv-peers" / "python-3.9" / "bin" / "python"
    if not old.exists():
        missing("Python 3.9 (run tests/surround/install.sh)")
    command = sealed.python("time.sleep(3000); print(sys.version_info[1], post('https://pay.test/a')['ok'])")
    began = time.monotonic()
    ran = sealed.run(command.replace(shlex.quote(sys.executable), str(old)))
    assert ran.answers[0].text == "9 True", ran
    # What passed in real time did not need skipping.
    assert ran.answers[0].waited_s == pytest.approx(3000, abs=time.monotonic() - began)


@pytest.mark.parametrize("words", ["-S -m json.tool -h", "-I -c print(1)", "-X utf8 -Su x.py"])
def test_a_python_that_skips_its_site_is_booted_with_the_hooks(words):
    argv = with_hooks(["python3", *words.split()])
    assert [word for word in argv if not word.endswith("boot.py")] == ["python3", *words.split()]
    assert argv[[word.endswith("boot.py") for word in argv].index(True) + 1] in ("-m", "-c", "x.py")


@given(st.binary(max_size=80))
def test_the_name_server_takes_any_bytes(query):
    answer = Names().answer(query)
    assert answer is None or answer[:2] == query[:2]
