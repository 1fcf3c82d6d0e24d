"""Real bundles for the tests, and ways to forge them.

`python -m tests.evidence.samples` adds a golden bundle for each evaluator version that has none.
A released version's bundle is never made again: to change what an evaluator decides, add a version.
"""

import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from protocol.canonical import digest, fingerprint
from tests.support import ROOT, TOWN, serving, town_json
from tests.surround.corpus import connector
from town.evidence.bundle import RECORDS, encode_record, open_bundle

GOLDEN = Path(__file__).with_name("golden")
MARKUP = "</script><img src=x onerror=alert(1)> *a* [b](c) `d` | &amp; [red]e \x1b[2J {style}"
URL_SECRETS = ("hunter2-password", "query-token-value")


def run(out, *args, exits=0):
    return Path(town_json(*args, "--out", out, exits=exits)["bundle"])


def track(out):
    return run(out, "run", "quote-crash-restart", "--identity", "--wire", "memory")


def lab(out):
    return run(out, "run", "auction")


def path(out):
    """A failure: the seller's total is wrong."""
    with serving(*TOWN, "a2a", "serve", "--port", "0", "--defect", "wrong_total") as seller:
        url = seller.url.replace("//", f"//user:{URL_SECRETS[0]}@") + f"/?key={URL_SECRETS[1]}"
        return run(out, "test-agent", "--url", url, exits=1)


def mcp(out):
    server = shlex.join([sys.executable, str(ROOT / "tests/mcp/subject.py")])
    return run(
        out, "mcp", "test", "--cmd", server, "--call", 'echo={"text": "$nonce"}', "--must-fail", "echo"
    )


def surround(out):
    """A failure: the agent charges twice when a reply is lost."""
    return run(out, "run", "charge-once", "--agent", f"agent={connector('NewKeyEachTry')}", exits=1)


def pool(out):
    return run(out, "run", "pool-bad-record")


def edit(file, change):
    """Apply `change` in place to the value of a JSON file, or to the list of a JSONL file's lines."""
    if file.suffix == ".jsonl":
        change(lines := [json.loads(line) for line in file.read_bytes().splitlines()])
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    else:
        change(value := json.loads(file.read_bytes()))
        file.write_bytes(encode_record(value))


def reseal(bundle):
    """Do what a forger would after an edit: hash the records again, and drop the attestation."""
    files = {name: digest((bundle / name).read_bytes()) for name in RECORDS}
    edit(bundle / "manifest.json", lambda it: it.update(files=files, bundle_fingerprint=fingerprint(files)))
    (bundle / "attestation.json").unlink(missing_ok=True)
    return bundle


def as_nanda_town(bundle, version="0.5.0"):
    """The same run, as NANDA Town lays it out."""

    def stamp(manifest):
        del manifest["format"], manifest["town_version"]
        manifest.update(nandatown_version="0.2.0", evaluator_version=version, created_at=1.0)

    edit(bundle / "run.json", lambda it: it.update(releases={"nandatown": "0.2.0", "evaluator": version}))
    edit(bundle / "result.json", lambda it: it.update(evaluator_version=version))
    edit(bundle / "manifest.json", stamp)
    return reseal(bundle)


def with_markup(bundle):
    """The same run, still verifying, with markup wherever a user or an agent can put text."""

    def add_event(events):
        detail = {"claimant": MARKUP, "kind": MARKUP, "body": {MARKUP: 2**63 - 1}}
        events.append(
            events[-1] | {"event_id": f"ev-{len(events) + 1}", "kind": "lease_renewed", "detail": detail}
        )

    edit(bundle / "events.jsonl", add_event)
    edit(bundle / "run.json", lambda it: it.update(profile_name=MARKUP))
    edit(bundle / "result.json", lambda it: it["stages"][0].update(note=MARKUP))
    return reseal(bundle)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TOWN_HOME"] = scratch
        for make in (track, lab, path, mcp, surround, pool):
            made = open_bundle(make(scratch))
            if not (kept := GOLDEN / made.result.evaluator_version).exists():
                shutil.copytree(made.path, kept, ignore=shutil.ignore_patterns("state", "report.md"))
                print("added", kept.name)
