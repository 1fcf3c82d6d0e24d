"""Transcripts: the signed facts that agents hand to each other. `spec/transcripts.md` defines them.

mine = Facts()
admission = mine.admit(read_transcript(document), Policy(require_signed=True))  # Changes nothing.
mine.add(admission.facts, admission.lines)
document = msgspec.json.encode(mine.export())
"""

from protocol.transcripts.document import ATP_VERSION, Transcript, TranscriptError, read_transcript
from protocol.transcripts.facts import Fact, Kind, Signature, public_key_text, sign_fact
from protocol.transcripts.holdings import Admission, Facts
from protocol.transcripts.savings import Savings, estimate_savings
from protocol.transcripts.trust import Finding, Policy, TranscriptRefused, verify

__all__ = [
    "ATP_VERSION",
    "Admission",
    "Fact",
    "Facts",
    "Finding",
    "Kind",
    "Policy",
    "Savings",
    "Signature",
    "Transcript",
    "TranscriptError",
    "TranscriptRefused",
    "estimate_savings",
    "public_key_text",
    "read_transcript",
    "sign_fact",
    "verify",
]
