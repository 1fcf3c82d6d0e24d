"""The operations on keys, the audit log and a node's status."""

from protocol import access as a
from protocol.operations._operation import Access, Nothing, Operation, Route
from protocol.status import Status, StatusQuery

_GUARDS = ("forbidden", "rate_limited")

ISSUE_KEY = Operation[a.IssueKey, a.IssuedKey](
    "issue_key",
    "Make an API key. It is shown this once.",
    a.IssueKey,
    a.IssuedKey,
    Access.ADMIN_ROLE,
    _GUARDS,
    route=Route("POST", "/v1/admin/keys"),
    repeatable=False,
)
LIST_KEYS = Operation[Nothing, a.KeyList](
    "list_keys",
    "List every key, by id and prefix.",
    Nothing,
    a.KeyList,
    Access.AUDITOR_ROLE,
    _GUARDS,
    route=Route("GET", "/v1/admin/keys"),
)
REVOKE_KEY = Operation[a.KeyName, a.KeyInfo](
    "revoke_key",
    "Revoke a key. Once this answers, no node accepts the key. Its WebSockets are closed.",
    a.KeyName,
    a.KeyInfo,
    Access.ADMIN_ROLE,
    (*_GUARDS, "unknown_key"),
    route=Route("DELETE", "/v1/admin/keys/{key_id}"),
)
AUDIT = Operation[a.AuditPage, a.AuditLog](
    "audit",
    "Read who issued and revoked keys, oldest first.",
    a.AuditPage,
    a.AuditLog,
    Access.AUDITOR_ROLE,
    _GUARDS,
    route=Route("GET", "/v1/admin/audit"),
)
VERIFY_AUDIT = Operation[a.AuditAnchor, a.AuditVerdict](
    "verify_audit",
    "Read the audit log afresh from the store, and check its hash chain.",
    a.AuditAnchor,
    a.AuditVerdict,
    Access.AUDITOR_ROLE,
    _GUARDS,
    route=Route("GET", "/v1/admin/audit/verify"),
)
STATUS = Operation[StatusQuery, Status](
    "status",
    "Read this node's supervision tree, mailbox depths, restarts, live runs and counts.",
    StatusQuery,
    Status,
    Access.AUDITOR_ROLE,
    _GUARDS,
    route=Route("GET", "/v1/admin/status"),
)
