"""What a flat price earns, by plain arithmetic on rates that the operator gives.

Token prices are dollars a million, and a margin is the share of the price that is left after costs.
"""

import math
from decimal import Decimal

from msgspec import Struct

from protocol.tasks import Counts
from town.agents.models import Tokens
from town.tasks.authoring import REPAIRS_MAX

ATTEMPTS = 1 + REPAIRS_MAX


class Recommendation(Struct, frozen=True):
    cost_per_llm_call_usd: float
    worst_case_cost_usd: float
    """Of a task that needs every attempt, with the fee."""
    recommended_price_usd: float


class Margin(Struct, frozen=True):
    cache_hit_rate: float
    blended_cost_usd: float
    """With one model call for each task that is not a hit."""
    blended_margin: float
    worst_case_cost_usd: float
    worst_case_margin: float


class Report(Struct, frozen=True):
    """A ratio is None while there is nothing to divide by."""

    tasks: int
    failed_tasks: int
    cache_hit_rate: float | None
    llm_calls: int
    input_tokens_per_llm_call: float | None
    output_tokens_per_llm_call: float | None
    model_cost_usd: float
    cost_per_call_usd: float | None
    price_usd: float
    break_even_price_usd: float | None
    """Only tasks that succeed are charged, so they carry the cost of the others."""
    margin: float | None


def recommend_x402_flat_price(
    input_tokens: int,
    output_tokens: int,
    input_price: float,
    output_price: float,
    *,
    attempts: int = ATTEMPTS,
    safety_margin: float = 3.0,
    fee: float = 0.0,
) -> Recommendation:
    """The model's worst case times the safety margin, plus the fee, rounded up to a hundredth of a cent."""
    call = Tokens(input_tokens, output_tokens).cost(input_price, output_price)
    wanted = Decimal(f"{call * attempts * safety_margin + fee:.12f}")
    price = max(math.ceil(wanted * 10_000), 1) / 10_000
    return Recommendation(_tidy(call), _tidy(call * attempts + fee), price)


def analyze_x402_margin(
    price: float,
    cache_hit_rate: float,
    input_tokens: int,
    output_tokens: int,
    input_price: float,
    output_price: float,
    *,
    attempts: int = ATTEMPTS,
    fee: float = 0.0,
) -> Margin:
    """The tokens are those of one model call. Raises `ValueError`."""
    if not (price > 0 and 0 <= cache_hit_rate <= 1):
        raise ValueError("the price must be above zero, and the cache-hit rate from 0 to 1")
    call = Tokens(input_tokens, output_tokens).cost(input_price, output_price)
    blended, worst = (1 - cache_hit_rate) * call + fee, attempts * call + fee
    return Margin(cache_hit_rate, *map(_tidy, (blended, 1 - blended / price, worst, 1 - worst / price)))


def report_usage(
    used: Counts, input_price: float, output_price: float, price: float, fee: float = 0.0
) -> Report:
    """What these tasks cost, and what they earn if each that succeeded is sold at `price`."""
    cost = Tokens(used.input_tokens, used.output_tokens).cost(input_price, output_price)
    sold = used.tasks - used.failed_tasks
    outlay = cost + sold * fee
    return Report(
        tasks=used.tasks,
        failed_tasks=used.failed_tasks,
        # A task whose caller hung up may have asked the model, and yet not be counted as a task.
        cache_hit_rate=_ratio(max(used.tasks - used.authored_tasks, 0), used.tasks),
        llm_calls=used.llm_calls,
        input_tokens_per_llm_call=_ratio(used.input_tokens, used.llm_calls),
        output_tokens_per_llm_call=_ratio(used.output_tokens, used.llm_calls),
        model_cost_usd=_tidy(cost),
        cost_per_call_usd=_ratio(cost, used.tasks),
        price_usd=price,
        break_even_price_usd=_ratio(outlay, sold),
        margin=_ratio(sold * price - outlay, sold * price),
    )


def _ratio(part: float, whole: float) -> float | None:
    return _tidy(part / whole) if whole else None


def _tidy(number: float) -> float:
    return round(number, 9)
