"""What `spec/schemas/` holds, generated from the types that Town runs on."""

import pkgutil

import msgspec

from protocol.openapi import openapi
from protocol.operations import OPERATIONS
from protocol.records import Json
from town.modes import MODES
from town.version import __version__

_PROFILES = {
    "scenario" if mode.noun == "scenario" else f"{mode.kind}-profile": mode
    for mode in MODES.values()
    if mode.profile
}
_SHAPES = {
    **{name: mode.profile for name, mode in _PROFILES.items()},
    "path-baseline": "town.path.baseline:BaselineFile",
    "recording": "town.surround.recording.format:Recording",
    "campaign-plan": "town.explore.plan:Plan",
    "campaign-trial": "town.explore.record:Row",
    "campaign-summary": "town.explore.rates:Summary",
    "run": "protocol.records:RunRecord",
    "intent": "protocol.records:Intent",
    "event": "protocol.records:Event",
    "result": "protocol.records:Result",
    "manifest": "protocol.records:Manifest",
    "service": "town.catalog.services:Service",
    "contribution": "town.catalog.protocols:Contribution",
    "evidence-record": "town.catalog.checks:EvidenceRecord",
    "attestation": "protocol.records:Attestation",
    "receipt": "protocol.records:Receipt",
    "signed": "protocol.records:Signed",
    "grant": "protocol.grants:Grant",
    "claim": "protocol.mailbox:Claim",
    "subscribe": "protocol.mailbox:Subscribe",
}
NAMES = (*_SHAPES, "openapi")


def schema(name: str) -> Json:
    if name == "openapi":
        return openapi(OPERATIONS.values(), __version__)
    generated = msgspec.json.schema(pkgutil.resolve_name(_SHAPES[name]), schema_hook=lambda _: {})
    if mode := _PROFILES.get(name):
        generated["$defs"][generated["$ref"].rpartition("/")[2]]["properties"]["kind"] = {"const": mode.kind}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **generated}


def file_name(name: str) -> str:
    return "openapi.json" if name == "openapi" else f"{name}.schema.json"
