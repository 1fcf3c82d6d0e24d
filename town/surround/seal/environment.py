"""The variables by which hooks and certificates reach the agent."""

import os
import shutil
import sys
from collections.abc import Mapping

import msgspec

from town.surround.seal.guest.town_guest.commands import FOLDER
from town.surround.seal.sandbox import Sandbox

_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def sealed_environment(sandbox: Sandbox, env: Mapping[str, str], *, clock: bool) -> dict[str, str]:
    """`env`, with all that a process needs to stay inside the sandbox."""
    seal = sandbox.seal
    ours = dict.fromkeys(_BUNDLE_VARIABLES, str(seal.authority.bundle)) | {
        "NODE_EXTRA_CA_CERTS": str(seal.authority.bundle),
        "PYTHONPATH": FOLDER,
        "NODE_OPTIONS": f'--require "{FOLDER}/hooks.cjs"',
        "NODE_COMPILE_CACHE": str(seal.folder / "node"),
    }
    if sandbox.town_port:
        # For the programs that the agent starts, which no hook reaches.
        direct = ",".join(["localhost", "127.0.0.1", *(it.host for it in seal.reach.allowed)])
        proxies = dict.fromkeys(_PROXY_VARIABLES[:2], sandbox.address) | {"no_proxy": direct}
        ours |= proxies | {name.upper(): value for name, value in proxies.items()}
    settings = {
        "folder": str(sandbox.folder),
        "port": sandbox.town_port,
        "reach": seal.reach.allowed,
        "clock": clock and sandbox.threads is not None,
        "authority": str(seal.authority.certificate),
        "bytecode": str(seal.folder / "bytecode"),
        "python": sys.executable,
        "variables": ours,
    }
    sealed = {name: value for name, value in env.items() if name.lower() not in _PROXY_VARIABLES} | ours
    for name, separator in (("PYTHONPATH", os.pathsep), ("NODE_OPTIONS", " ")):
        sealed[name] = separator.join(filter(None, [ours[name], env.get(name)]))
    if shutil.which("java", path=env.get("PATH")) or "JAVA_HOME" in env:
        option = "-Djavax.net.ssl.trustStore"
        store = f"{option}={seal.authority.java_store} {option}Password=public"
        sealed["JAVA_TOOL_OPTIONS"] = f"{env.get('JAVA_TOOL_OPTIONS', '')} {store}".strip()
    return sealed | {"TOWN_SEAL": msgspec.json.encode(settings).decode()}
