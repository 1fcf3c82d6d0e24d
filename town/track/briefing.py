"""What a model is told about its part in a Track profile."""

import json

from town.agents.llm.harness import Briefing
from town.agents.models import ModelChoice
from town.agents.skills import Skill, load_skill, skills_for
from town.base.errors import InputError
from town.track.profile import TrackProfile

_QUOTE_CAPABILITY = "quote.read"


def brief(profile: TrackProfile, name: str, choice: ModelChoice) -> tuple[Briefing, list[Skill]]:
    """The briefing, and the skills that it quotes. Raises `InputError` if the part cannot be played."""
    role, seller = profile.roles[name], profile.player("seller")
    if profile.request is None:
        if role == "buyer" and _QUOTE_CAPABILITY not in profile.capabilities.get(seller, []):
            fix = f"Add `capabilities: {{{seller}: [{_QUOTE_CAPABILITY}]}}` to the profile."
            raise InputError(f"a model finds its seller by capability. {fix}")
        skills, own_part = skills_for(role), []
    elif choice.backend == "mock":
        raise InputError(
            f"{choice.name} knows only quotes. Name a real model, as in --agent {name}=llm:MODEL."
        )
    else:
        skills, own_part = [load_skill("town-protocol")], [_own_part(profile, role)]
    instructions = "\n\n".join([*(skill.body for skill in skills), *own_part])
    return Briefing(instructions, profile.named_faults), skills


def _own_part(profile: TrackProfile, role: str) -> str:
    """For a task that no skill covers. The seller is not told what its answer must satisfy."""
    request, response_kind = profile.asked, profile.wanted.kind
    if role == "buyer":
        return (
            f"Your part: send {profile.player('seller')} one `{request.kind}` with the id `q-1` and the body "
            f"{json.dumps(request.body)}. Claim until you get a `{response_kind}`, acknowledge it as "
            "`processed`, and finish."
        )
    return (
        f"Your part: answer each `{request.kind}` that you claim, as your task describes. Send its sender a "
        f"`{response_kind}` whose id is `r-` and then the request's id, with `request_id` in the body. Then "
        'acknowledge it as `processed` with the note `{"applied": true}`, and claim again. Never finish.'
    )
