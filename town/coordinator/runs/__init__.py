"""A run's mailboxes: at-least-once delivery under leases, and the evidence of it."""
