format: 1
description: Overlap, resend, hang up, cancel and misspeak, whatever the agent's job is.
request: This is a test. Reply with the code $nonce and do nothing else.
checks:
  - card_address
  - card_versions
  - card_stability
  - request_isolation
  - message_deduplication
  - caller_disconnect
  - cancellation
  - calls_after_cancel
  - bad_request_survival
risks:
  - message_deduplication
limits:
  timeout_seconds: 180
