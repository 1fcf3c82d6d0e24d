"""The harness as a program. The environment gives the seat and the model, and stdin the briefing."""

import sys
from functools import partial

import msgspec

from town.agents.llm.harness import Briefing, play_as
from town.agents.main import run_participant
from town.agents.models import choose_model

if __name__ == "__main__":
    briefing = msgspec.json.decode(sys.stdin.buffer.read(), type=Briefing)
    run_participant(partial(play_as, choose_model(), briefing, partial(print, flush=True)))
