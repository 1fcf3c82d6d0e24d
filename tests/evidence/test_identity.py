import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.support import ROOT, missing, program, town, wait_for
from town.evidence.identity import ensure_identity

CHAIN = ROOT / ".venv-chain"


def test_new_list_show_and_resolve_agree_and_never_print_the_key(cli):
    made = cli("identity", "new", "my-agent", "--json")
    key_file = Path(made["key_file"])
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert cli("identity", "list", "--json") == [made] == [cli("identity", "show", "my-agent", "--json")]
    for key in ("my-agent", made["agent_id"].upper(), made["controller_public"]):
        assert cli("identity", "resolve", key, "--json")["controller_public"] == made["controller_public"]
    printed = cli("identity", "list") + cli("identity", "show", "my-agent")
    assert (
        json.loads(key_file.read_text())["seed"]
        not in printed + key_file.with_name("registry.json").read_text()
    )


def test_mistakes_are_named(cli):
    made = cli("identity", "new", "my-agent", "--json")
    assert "never replaced" in cli("identity", "new", "my-agent", exits=2)
    assert "cannot name an identity" in cli("identity", "new", "../escape", exits=2)
    assert 'Did you mean "my-agent"' in cli("identity", "show", "my-agnet", exits=2)
    assert "is not registered" in cli("identity", "resolve", "did:town:" + "0" * 24, exits=1)
    Path(made["key_file"]).write_text("{")
    assert "this key is damaged" in cli("identity", "show", "my-agent", exits=2)


def test_racers_make_one_key_a_name_and_register_all(town_home):
    with ThreadPoolExecutor(8) as pool:
        made = {key.agent_id for key in pool.map(ensure_identity, "abcd" * 4)}
    assert made == set(json.loads((town_home / "identity/registry.json").read_text())["identities"])
    assert len(made) == 4


def test_a_shared_file_registry_admits_and_cannot_forge(cli, tmp_path):
    ours, other = (cli("identity", "new", name, "--json") for name in ("ours", "other"))
    entry = {"name": "ours", "controller_public": ours["controller_public"]}
    registry = {"format": 1, "identities": {ours["agent_id"]: entry, other["agent_id"]: entry}}
    (tmp_path / "team").mkdir()
    (tmp_path / "team/keys.json").write_text(json.dumps(registry), encoding="utf-8-sig")
    (config := tmp_path / "team/resolver.yaml").write_text("kind: file\npath: keys.json\n")
    assert ours["controller_public"] in cli("identity", "resolve", "ours", "--resolver", config)
    assert "not its own" in cli("identity", "resolve", "other", "--resolver", config, exits=1)


def test_no_controller_key_reaches_an_agent_or_a_bundle(tmp_path):
    seed = ensure_identity("seller").seed_hex
    (tmp_path / "spy.py").write_text("import os; open('seen', 'w').write(repr(os.environ))")
    town(
        "run",
        "quote-clean",
        "--identity",
        "--agent",
        f"seller=cmd:{sys.executable} spy.py",
        cwd=tmp_path,
        exits=1,
    )
    assert "TOWN_GRANT" in (tmp_path / "seen").read_text()
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and seed.encode() in file.read_bytes()]


class Chain:
    def __init__(self, url):
        self.url = url

    def call(self, method, *params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        with build_opener(ProxyHandler({})).open(
            Request(self.url, body, {"Content-Type": "application/json"})
        ) as reply:
            return json.load(reply)["result"]

    def transact(self, **fields):
        sent = self.call("eth_sendTransaction", {"from": self.call("eth_accounts")[0], **fields})
        return wait_for(lambda: self.call("eth_getTransactionReceipt", sent))


@pytest.fixture
def chain(tmp_path):
    if not (CHAIN / "anvil").exists():
        missing("anvil (run tests/evidence/install.sh)")
    with (log := tmp_path / "anvil.log").open("w") as output:
        anvil = subprocess.Popen([CHAIN / "anvil", "--host", "127.0.0.1", "--port", "0"], stdout=output)
    with anvil:
        try:
            yield Chain(
                "http://" + wait_for(lambda: log.read_text().partition("Listening on ")[2].strip()).split()[0]
            )
        finally:
            anvil.kill()


def compile_registry():
    request = {
        "language": "Solidity",
        "sources": {"Registry.sol": {"content": Path(__file__).with_name("Registry.sol").read_text()}},
        "settings": {"outputSelection": {"*": {"*": ["evm.bytecode.object", "evm.methodIdentifiers"]}}},
    }
    script = "console.log(require('solc').compile(process.argv[1]))"
    output = subprocess.check_output([program("node"), "-e", script, json.dumps(request)], cwd=CHAIN)
    evm = json.loads(output)["contracts"]["Registry.sol"]["Registry"]["evm"]
    return evm["bytecode"]["object"], *(
        evm["methodIdentifiers"][name] for name in ("controllerOf(string)", "register(string,bytes32)")
    )


def test_a_chain_registry_decides_who_may_be_pinned(chain, cli, tmp_path, monkeypatch):
    code, controller_of, register = compile_registry()
    contract = chain.transact(data=f"0x{code}")["contractAddress"]

    def enter(identity, key):
        name = identity["agent_id"].encode()
        chain.transact(to=contract, data=f"0x{register}{64:064x}{key}{len(name):064x}{name.hex():0<128}")

    def configure(selector):
        (tmp_path / "chain.yaml").write_text(
            f"kind: eth_call\nurl: {chain.url}\ncontract: {contract}\nselector: {selector}\n"
        )

    configure(f"0x{controller_of}")
    monkeypatch.setenv("TOWN_RESOLVER", str(tmp_path / "chain.yaml"))
    buyer, seller = (cli("identity", "new", name, "--json") for name in ("buyer", "seller"))
    run = ("run", "quote-clean", "--identity", "--wire", "memory")
    enter(buyer, buyer["controller_public"])
    assert f'"{seller["agent_id"]}" is not registered in the contract' in town(*run, exits=1).stderr
    enter(seller, buyer["controller_public"])
    assert "not its own" in cli("identity", "resolve", "seller", exits=1)
    enter(seller, seller["controller_public"])
    assert "7 of 7 stages passed" in town(*run).stdout
    configure("0x00000000")
    assert "returned no bytes32" in cli("identity", "resolve", "seller", exits=1)
    configure("controllerOf")
    assert "chain.yaml, line 4: selector: expected text matching" in cli(
        "identity", "resolve", "seller", exits=2
    )
