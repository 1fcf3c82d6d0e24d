"""A pool's facts: merging them, fetching each once, and dropping them."""

from bisect import bisect_right
from collections.abc import Collection

from protocol import pools as p
from protocol import tasks as t
from protocol.operations import Nothing, pools, tasks
from protocol.transcripts import Facts, Transcript
from town.coordinator.admissions import PAGE_BYTES, Offer, stored_size
from town.coordinator.machine import Wait, handles
from town.coordinator.pools import calls, facts
from town.coordinator.pools.access import Access
from town.coordinator.pools.state import key_of


class Exhibits(Access):
    """Expired facts are dropped before each batch of calls, so no handler meets one."""

    @handles(calls.MERGE)
    def merge(self, caller: str, offer: Offer) -> calls.Stored:
        live, expired = [], []
        for fact in offer.facts:
            if self.state.expiry_of(fact, self.now) > self.now:
                live.append(fact)
            else:
                expired.append(fact.name)
        new = self.state.facts.sift(live, offer.lines)
        if new.facts or new.lines:
            self.record(facts.Merged(self.enrol(caller), new.facts, new.lines))
            self.woken.update(fact.name for fact in new.facts if fact.name in self.state.fetching.live)
        return calls.Stored(len(new.facts), stored_size(new.facts, new.lines), new.conflicts, expired)

    @handles(tasks.POOL_TRANSCRIPT)
    def transcript(self, _caller: str, _request: t.PoolName) -> Transcript:
        return self.state.facts.export(raw=True)

    @handles(pools.POOL_FACTS)
    def page(self, _caller: str, request: p.ReadFacts) -> p.FactPage:
        keys, page, size = self.state.fact_keys, Facts(), 0
        end = start = bisect_right(keys, request.after or "")
        for key in keys[start : start + request.limit]:
            fact = self.state.fact_at(key)
            if (size := size + stored_size([fact], [])) > PAGE_BYTES and end > start:
                break
            page.of_kind(fact.kind)[fact.name] = fact
            end += 1
        if end == len(keys):
            page.lines = self.state.facts.lines
        return p.FactPage(page.export(raw=True), keys[end - 1] if end < len(keys) else None)

    @handles(calls.STIPULATIONS)
    def stipulations(self, _caller: str, request: calls.Names) -> calls.Stipulations:
        held = self.state.facts.stipulations
        return calls.Stipulations(
            [held[name] for name in request.names if name in held], self.state.settings.ttl_s
        )

    @handles(pools.INVALIDATE)
    def invalidate(self, _caller: str, request: p.Invalidate) -> t.Dropped:
        def named(among: Collection[str]) -> list[str]:
            if request.prefix is not None:
                return [name for name in among if name.startswith(request.prefix)]
            return [request.uri] if request.uri is not None and request.uri in among else []

        held = self.state.facts
        keys = [key_of(group[name]) for group in (held.exhibits, held.stipulations) for name in named(group)]
        if keys:
            self.record(facts.Dropped(keys, "invalidated"))
        # A fetch that is on its way may have read the old value.
        for uri in named(self.state.fetching.live):
            self.end_fetching(uri)
        return t.Dropped(len(keys))

    @handles(calls.REFUND)
    def refund(self, _caller: str, _request: Nothing) -> dict[str, int]:
        if freed := self.state.freed:
            self.record(facts.Refunded())
        return freed

    @handles(calls.WANT_FETCH)
    def want_fetch(self, _caller: str, want: calls.WantFetch) -> calls.Loaded | Wait:
        if not want.fresh and (fact := self.state.facts.exhibits.get(want.uri)):
            return calls.Loaded(fact)
        lease = self.state.fetching.live.get(want.uri)
        if lease and lease.fence != want.fetcher:
            heard_at = (lease.expires_at or 0) - calls.FETCH_LEASE_S
            if self.now < heard_at + calls.FETCH_SILENCE_S:
                return Wait(want.uri) if want.patient else calls.Loaded(None, busy=True)
            self.end_fetching(want.uri)
        self.record(facts.Fetching(want.uri, want.fetcher, self.now + calls.FETCH_LEASE_S))
        return calls.Loaded(None, self.state.settings.ttl_s)

    @handles(calls.KEEP_FETCHING)
    def keep_fetching(self, _caller: str, request: calls.Fetches) -> None:
        for want in request.wants:
            if self.state.fetching.holds(want.uri, want.fetcher, self.now):
                self.record(facts.Fetching(want.uri, want.fetcher, self.now + calls.FETCH_LEASE_S))

    @handles(calls.END_FETCH)
    def end_fetch(self, caller: str, request: calls.EndFetch) -> calls.FetchEnd:
        want, found = request.want, request.found
        held = self.state.facts.exhibits.get(want.uri)
        if holds := self.state.fetching.holds(want.uri, want.fetcher, self.now):
            self.end_fetching(want.uri)
        if not (found and holds and (want.fresh or not held)):
            return calls.FetchEnd(False, None if want.fresh else held)
        if held:
            self.record(facts.Dropped([key_of(held)], "refetched"))
        self.record(facts.Merged(self.enrol(caller), [found], []))
        return calls.FetchEnd(True)

    def end_lifetimes(self) -> None:
        while (due := self.state.fetching.next_expiry())[0] <= self.now:
            self.end_fetching(due[1])
        while (due := self.state.lifetimes.next_expiry())[0] <= self.now:
            self.record(facts.Dropped([due[1]], "expired"))
