"""Reading an agent's output for why it could not run."""

import re

_VARIABLE = [
    re.compile(r"(?:environ|getenv)(?:.*\n){1,6}?KeyError: '([A-Z][A-Z0-9_]+)'"),
    re.compile(
        r"\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b[`'\"]?:? (?:environment variable|is not set|is required"
        r"|must be set|unbound variable|parameter (?:null or )?not set)"
    ),
    re.compile(r"(?i:environment variable|env var|missing)[^\n]{0,40}?\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b"),
]
_MODULE = re.compile(r"No module named '?([\w.]+)|Cannot find (?:module|package) '([^']+)'")
_CERTIFICATE = re.compile(
    r"CERTIFICATE_VERIFY_FAILED|UNABLE_TO_VERIFY|SELF_SIGNED|PKIX path"
    r"|unknown authority|UnknownIssuer|SSL certificate problem"
)

CERTIFICATE_FIX = (
    "Have that client trust the file in SSL_CERT_FILE, or point it at $http, "
    "or let the real server through with --reach."
)


def next_step(output: str) -> str | None:
    """What to do about a mistake of set-up that the output shows."""
    if found := next(filter(None, (pattern.search(output) for pattern in _VARIABLE)), None):
        return f"It wants the variable {found[1]}. Give it any value, as in --env {found[1]}=https://x.test"
    if found := _MODULE.search(output):
        return f"It cannot import {found[1] or found[2]}. Activate its environment first."
    if _CERTIFICATE.search(output):
        return f"It rejects Town's certificate. {CERTIFICATE_FIX}"
    if "Read-only file system" in output:
        return "It writes outside its folder, your home and /tmp. Point it at one of those, or at $state."
    return None


def why_it_exited(status: int, output: str, *, was_up: bool) -> tuple[str, str]:
    """What Town saw, and what to do."""
    seen = f"its process end with status {status}{'' if was_up else ' before it listened'}"
    if was_up:
        return (
            seen,
            "Catch the error where the request is handled, so that one request cannot end the server.",
        )
    quiet = "It must stay in the foreground. If it runs once and exits, call it as a command."
    return seen, next_step(output) or (quiet if status == 0 else "Its output should say why.")
