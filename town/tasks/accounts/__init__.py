"""One identity's scope: its agents, its usage ledger, its token bucket and what its quotas count.

They share a log so that a task's facts, its metering and its quota check are one write.
"""
