"""Nothing that the agent is given, finds or sends reaches a bundle, a saved file or the terminal."""

import shlex

from tests.support import town
from town.base.redaction import PLACEHOLDER


def test_the_agent_gets_a_real_key_only_if_the_profile_asks_for_it(folder, monkeypatch):
    own = {
        "BANK_API_KEY": "live-bank",
        "MODEL_KEY": "live-model",
        "DATABASE_URL": "postgres://me:live-db@db.test/x",
    }
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    command = folder.python(f"print(*(os.environ[name][::-1] for name in {[*own, 'OPENAI_API_KEY']}))")
    given = [
        word[::-1] for word in folder.run(command, env={"MODEL_KEY": "$MODEL_KEY"}).answers[0].text.split()
    ]
    database = f"postgres://{PLACEHOLDER}:{PLACEHOLDER}@db.test/{PLACEHOLDER}"
    assert given == [PLACEHOLDER, "live-model", database, PLACEHOLDER]


def test_no_echoed_secret_is_kept_or_shown(folder, tmp_path):
    (folder.path / ".env").write_bytes(b'\xef\xbb\xbfexport MAIL_TOKEN="zq-dotenv"\r\n')
    (folder.path / "hidden").write_text("zq-found-in-a-file")
    command = folder.python("""
        found = open("hidden").read()
        echoed = [found, "zq-" + "dotenv", os.environ["BANK_KEY"], os.environ["LITERAL_TOKEN"], sys.argv[3]]
        for _ in range(2):
            try:
                urlopen(Request("https://bank.test/pay", b"card=zq-undeclared", {"X-Api-Key": found}))
                break
            except OSError:
                pass
        print(*echoed)
        print(*echoed, file=sys.stderr)
    """)
    file = folder.profile(
        f"{command} --api-key zq-argument", env={"BANK_KEY": "$BANK_KEY", "LITERAL_TOKEN": "zq-literal"}
    )
    (out := tmp_path / "out").mkdir()
    options = {"cwd": out, "env": {"BANK_KEY": "zq-passed-on"}}
    searched = town("explore", file, "--trials", 1, "--save", "saved", "--junit", "j.xml", exits=1, **options)
    ran = town("run", file, **options)
    assert "[redacted]" in ran.stdout
    assert "zq-" not in searched.stdout + searched.stderr + ran.stdout + ran.stderr
    assert len(list((out / "saved").iterdir())) == 2
    assert [path for path in out.rglob("*") if path.is_file() and b"zq-" in path.read_bytes()] == []
    for bundle in out.glob("runs/**/manifest.json"):
        town("verify", bundle.parent)


def test_a_saved_file_says_that_it_lacks_its_header_and_takes_it_again(folder):
    command = folder.python("""
        import inspect
        def answer(path, body):
            headers = inspect.currentframe().f_back.f_locals["self"].headers
            if headers["Authorization"] != "Bearer zq-pass":
                return 401, {}
            return 200, post("https://shop.test/charge", body, body["order"])["status"]
        serve(answer)
    """)
    header, options = ["--header", "Authorization: Bearer zq-pass"], {"cwd": folder.path}
    calling = ["--post", "/", "--body", '{"order": "$nonce"}', "--", *shlex.split(command)[:2]]
    town("explore", "--trials", 1, "--save", "saved", *header, *calling, **options)
    assert "zq-pass" not in (folder.path / "saved/town.yaml").read_text()
    assert "with --header" in " ".join(town("run", "saved/town.yaml", exits=1, **options).stdout.split())
    town("run", "saved/town.yaml", *header, **options)
