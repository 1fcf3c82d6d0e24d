"""Recordings: what real servers once answered, kept so that trials need no network.

An *exchange* is a real request and its reply, from `town record` or a HAR file. Exchanges are *transcribed*
into a *recording*, which holds no credentials. A *library* is a recording that is ready to be replayed, and
its *catalogue* finds the recorded request that a new one repeats.
"""
