"""The harness as a program. The environment gives the seat, the model and the briefing."""

import os
from functools import partial

import msgspec

from town.agents.bundled import CONFIG_VARIABLE
from town.agents.llm.harness import Briefing, play_as
from town.agents.main import run_seat
from town.agents.models import choose_model

if __name__ == "__main__":
    briefing = msgspec.json.decode(os.environ[CONFIG_VARIABLE], type=Briefing)
    run_seat(partial(play_as, choose_model(), briefing, partial(print, flush=True)))
