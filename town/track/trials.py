"""Trials on the Track."""

import shutil
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import msgspec

from protocol.canonical import fingerprint
from protocol.records import Stage
from town.base import yaml_values
from town.base.errors import InputError
from town.base.shapes import ShapeError, fit
from town.evidence.bundle import Bundle
from town.track import casting
from town.track.loading import Found, find_profile
from town.track.plan import Plan, Wire
from town.track.profile import TrackProfile
from town.track.runner import run_track
from town.trials import ENDING_S, Faults, Spec, Subject, Trial, TrialResult

# In a search, leases and patience are so many times the longest wait of the clean run, and at least so long.
_LEASE_PACES, _LEASE_S_MIN = 4, 1.0
_PATIENCE_PACES, _PATIENCE_S_MIN = 15, 3.0

_EXCHANGE = ("accepted", "claimed", "received", "processed", "response", "correct")
# A claim is struck only once it has given work, so before and after are the same there.
_ACTIONS = {
    "claim": ("kill_after", "lose_reply"),
    "send": ("kill", "kill_after", "disconnect", "lose_reply"),
    "ack": ("kill", "kill_after", "disconnect", "lose_reply"),
}
_BOUNDARY_STORIES = {
    "kill": "{participant} is killed just before its {at} number {nth} takes effect.",
    "kill_after": "{participant} is killed just after its {at} number {nth} takes effect.",
    "disconnect": "{participant}'s connection breaks before its {at} number {nth} takes effect.",
    "lose_reply": "{participant}'s {at} number {nth} takes effect, and the reply is lost.",
}
_NAMED_STORIES = {
    "duplicate_delivery": "The request is delivered again after it was acknowledged.",
    "lost_ack": "An acknowledgement is refused with a 503.",
    "drop_wakeup": "A message arrives, and its wake-up is dropped.",
}
_NAMED_STAGES = {
    "crash_after_claim": "recovered_after_restart",
    "duplicate_delivery": "duplicate_recognized",
    "lost_ack": "ack_retry_survived",
    "drop_wakeup": "wakeup_loss_tolerated",
    "context_truncation": "truncation_survived",
    "tool_error": "tool_error_survived",
}


class TrackSubject(Subject):
    actions = (*_NAMED_STORIES, *_BOUNDARY_STORIES)

    def __init__(self, spec: Spec) -> None:
        found = find_profile(spec.target)
        agents = {found.participant(name): connector for name, connector in spec.connectors.items()}
        wire = cast("Wire", spec.wire or "ws")
        self._plan = Plan(found, agents, wire, spec.identity, spec.model, spec.timeout_s)
        for name in found.profile.roles:
            casting.cast(self._plan, name)
        self.name, self.fingerprint = found.profile.name, fingerprint(found.profile.record())
        self.limit_s = self._plan.total_s + ENDING_S

    def declared_schedules(self) -> list[Faults]:
        profile = self._plan.found.profile
        boundary = [msgspec.structs.asdict(fault) for fault in profile.boundary_faults]
        own = [*profile.named_faults, *boundary]
        return [own] if own else []

    async def play(self, trial: Trial, out: Path) -> TrialResult:
        plan = self._plan_for(trial)
        bundle = await run_track(plan, out)
        if plan.found.profile.lease_seconds < self._plan.found.profile.lease_seconds and _acked_late(bundle):
            # The shortened lease added a redelivery, so the faults struck in other places than was meant.
            shutil.rmtree(bundle.path)
            plan = self._plan_for(msgspec.structs.replace(trial, pace_s=None))
            bundle = await run_track(plan, out)
        verdict, stages = bundle.result.verdict, bundle.result.stages
        seen: dict[str, Any] = {}
        if trial.observe:
            gaps = (later.at - earlier.at for earlier, later in pairwise(bundle.events()))
            seen = {
                "openings": self._openings(bundle),
                "pace_s": max(gaps),
                "fired": _fired(trial.faults or [], bundle),
            }
        return TrialResult.of(
            verdict, stages, list(filter(_shows_bug, stages)), bundle=trial.settle(bundle), **seen
        )

    def as_yaml(self, trial: Trial, folder: Path) -> bytes:
        return yaml_values.dump(msgspec.to_builtins(self._profile_for(trial))).encode()

    def tell(self, faults: Faults, bundle: Bundle) -> list[str]:
        return [
            _NAMED_STORIES.get(fault, f"The fault {fault} strikes.")
            if isinstance(fault, str)
            else _BOUNDARY_STORIES[fault["action"]].format(**fault)
            for fault in faults
        ]

    def _profile_for(self, trial: Trial) -> TrackProfile:
        profile = self._plan.found.profile
        if trial.faults is None:
            return profile
        changes = {"description": "", "fault": "none", "faults": trial.faults}
        try:
            return fit(msgspec.to_builtins(profile) | changes, TrackProfile)
        except ShapeError as error:
            raise InputError(f"a fault does not fit {self.name}: {error}") from None

    def _plan_for(self, trial: Trial) -> Plan:
        plan, profile = self._plan, self._profile_for(trial)
        if trial.pace_s is not None:
            lease_s = min(profile.lease_seconds, max(_LEASE_S_MIN, _LEASE_PACES * trial.pace_s))
            profile = msgspec.structs.replace(profile, lease_seconds=lease_s)
            patience_s = max(_PATIENCE_S_MIN, _PATIENCE_PACES * trial.pace_s)
            plan = replace(plan, patience_s=min(plan.patience_s, patience_s))
        return replace(plan, found=Found(profile, Path(trial.file) if trial.file else plan.found.file))

    def _openings(self, bundle: Bundle) -> Faults:
        """Each fault at each claim, send and ack that the user's agents made."""
        calls = Counter(
            (intent.actor, intent.action)
            for intent in bundle.intents()
            if intent.action in ("send", "ack") and not _is_towns(intent.payload)
        )
        for event in bundle.events():
            if event.kind == "message_claimed":
                calls[event.detail["claimant"], "claim"] += 1
            elif event.kind == "fault_injected" and event.detail["action"] in ("kill", "disconnect"):
                calls[event.subject, event.detail["at"]] += 1  # It never reached the town.
        plan = self._plan
        players = [name for name, connector in plan.agents.items() if connector.kind != "scripted"]
        return [
            *_NAMED_STORIES,
            *(
                {"action": action, "at": at, "nth": nth, "participant": name}
                for name in players or [plan.subject]
                for at, actions in _ACTIONS.items()
                for nth in range(1, calls[name, at] + 1)
                for action in actions
            ),
        ]


def _fired(faults: Faults, bundle: Bundle) -> Faults:
    struck = [
        event.detail for event in bundle.events() if event.kind == "fault_injected" and "nth" in event.detail
    ]
    idle = {stage.name for stage in bundle.result.stages if stage.status == "not_enough_evidence"}
    return [
        *struck,
        *(fault for fault in faults if isinstance(fault, str) and _NAMED_STAGES.get(fault) not in idle),
    ]


def _is_towns(payload: dict[str, Any]) -> bool:
    """Town presents a dead agent's fence in its name."""
    return bool(payload.get("note") == {"presented_by": "town"})


def _acked_late(bundle: Bundle) -> bool:
    """Whether an agent was still at work when its lease lapsed."""
    expiries = (event.detail for event in bundle.events() if event.kind == "claim_expired")
    lapsed = {expiry["fence"] for expiry in expiries if not expiry["revoked"]}
    return any(
        intent.action == "ack" and intent.payload.get("fence") in lapsed and not _is_towns(intent.payload)
        for intent in bundle.intents()
    )


def _shows_bug(stage: Stage) -> bool:
    if stage.status != "not_enough_evidence":
        return stage.status == "failed"
    # A fault's own stage has no evidence if the fault never fired.
    return stage.name in _EXCHANGE or (stage.name != "faults_survived" and bool(stage.evidence))
