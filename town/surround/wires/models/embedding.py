"""Vectors in place of a model's. Texts that share words are near each other, so retrieval finds something."""

import math
import re
import zlib
from typing import Annotated

from msgspec import Meta

Dimensions = Annotated[int, Meta(ge=1, le=4096)]
INPUTS_MAX = 2048


def embed(text: str, dimensions: int) -> list[float]:
    """Of length 1, and the same in every run."""
    counts = [0] * dimensions
    for word in re.findall(r"\w+", text.casefold()) or [""]:
        counts[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]
