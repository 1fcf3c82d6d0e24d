"""A pool: who holds each task, the facts that agents share, and who is fetching what."""
