"""What the structure of a document settles, and what it leaves for a reviewer to ask."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from protocol.records import Stage
from town.base.text import counted
from town.base.urls import withhold_credentials
from town.catalog.checks import check, some
from town.catalog.services.api import Api, Operation

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ACTIONS = {"add", "cancel", "create", "delete", "logout", "pay", "remove", "reset", "send", "set", "update"}
_MONEY = {
    "charge",
    "checkout",
    "invoice",
    "order",
    "pay",
    "payment",
    "payout",
    "purchase",
    "refund",
    "withdraw",
}


def structural_checks(api: Api, dialect: str) -> list[Stage]:
    return [check("parsed", "passed", f"Read as {dialect}."), *(each(api) for each in _CHECKS)]


def open_questions(api: Api) -> list[str]:
    return [
        "Has the provider authorised agents to use this service, and does it stand by this document?",
        "Is there a test environment in which calls cost nothing and change nothing real?",
        *_about_operations(api.operations),
        *_about_the_document(api),
    ]


def _operations_found(api: Api) -> Stage:
    found = counted(len(api.operations), "operation")
    if api.unread_paths:
        note = f"Found {found}, but could not read {some(api.unread_paths)}."
        return check("operations_found", "not_enough_evidence", note, api.unread_paths)
    if not api.operations:
        return check("operations_found", "failed", "There is no operation under paths for an agent to call.")
    effects = Counter(operation.effect for operation in api.operations)
    tally = ", ".join(f"{count:,} {effect}" for effect, count in effects.most_common())
    return check("operations_found", "passed", f"Found {found} ({tally}).")


def _references_resolved(api: Api) -> Stage:
    name, references = "references_resolved", api.references
    if broken := [api.text(ref) for ref in references.broken]:
        return check(name, "failed", f"These lead nowhere: {some(broken)}.", broken)
    if external := [api.text(withhold_credentials(ref.partition("#")[0])) for ref in references.external]:
        files = list(dict.fromkeys(external))
        note = f"Not followed, since they leave the document: {some(files)}. Bundle it into one file."
        return check(name, "not_enough_evidence", note, files)
    if not references.count:
        return check(name, "not_tested", "There are no references.")
    return check(name, "passed", f"Resolved {counted(references.count, 'distinct reference')}.")


def _https_only(api: Api) -> Stage:
    used = [url for operation in api.operations for url in operation.servers]
    servers = list(dict.fromkeys(api.servers + used))
    others = [url for url in servers if not url.lower().startswith(("https://", "wss://"))]
    if plain := [url for url in others if re.match(r"[A-Za-z]+://", url)]:
        return check("https_only", "failed", f"Not encrypted: {some(plain)}.", plain)
    if others:
        return check("https_only", "not_enough_evidence", f"No scheme is given for {some(others)}.", others)
    if not servers or not (api.servers or all(operation.servers for operation in api.operations)):
        return check("https_only", "not_enough_evidence", "The document names no default server.")
    return check("https_only", "passed", f"Every server uses TLS: {some(servers)}.")


def _auth_declared(api: Api) -> Stage:
    if undefined := list(api.undefined_schemes):
        return check("auth_declared", "failed", f"Required but never defined: {some(undefined)}.", undefined)
    if not api.schemes:
        return check("auth_declared", "not_enough_evidence", "No security scheme is declared.")
    return check("auth_declared", "passed", f"Declared: {some(list(api.schemes))}.")


_CHECKS = [_operations_found, _references_resolved, _https_only, _auth_declared]


def _words(operation: Operation) -> set[str]:
    return {
        word.lower().removesuffix("s") for word in _WORD.findall(f"{operation.operation_id} {operation.path}")
    }


def _named_like_an_action(operation: Operation) -> bool:
    names = (operation.operation_id, operation.path.rstrip("/").rpartition("/")[2])
    return any((word := _WORD.match(name)) and word[0].lower() in _ACTIONS for name in names)


_QUESTIONS: list[tuple[str, Callable[[Operation], bool]]] = [
    (
        "Does a retry apply twice? These write, and take no idempotency key",
        lambda operation: operation.effect == "writes" and not operation.idempotency_key,
    ),
    (
        "Who approves the spending? By their names, these may move money",
        lambda operation: operation.effect != "reads" and bool(_words(operation) & _MONEY),
    ),
    ("Can a deletion be undone? These delete", lambda operation: operation.effect == "deletes"),
    (
        "Do these really only read? They are named like actions",
        lambda operation: operation.effect == "reads" and _named_like_an_action(operation),
    ),
    (
        "May anyone call these? They change state and require no credentials",
        lambda operation: operation.effect != "reads" and not operation.auth,
    ),
    ("When do these go away? They are deprecated", lambda operation: operation.deprecated),
    ("What do these do? They have no description", lambda operation: not operation.summary),
]


def _about_operations(operations: list[Operation]) -> Iterator[str]:
    for question, applies in _QUESTIONS:
        if labels := [operation.label for operation in operations if applies(operation)]:
            yield f"{question}: {some(labels)}."


def _about_the_document(api: Api) -> Iterator[str]:
    if not api.schemes:
        yield "How does a caller authenticate? The document declares no way."
    if not api.servers:
        yield "Where does the service run? The document names no default server."
    if not any("429" in operation.statuses for operation in api.operations):
        yield "What are the rate limits? No operation declares a 429 response."
    if api.webhooks:
        yield f"How is a call from the service to the agent verified? It declares: {some(api.webhooks)}."
    if api.references.external:
        yield "What is in the files that this document refers to? They were not read."
    if not api.has_terms:
        yield "On what terms may it be used? The document gives no licence or terms of service."
