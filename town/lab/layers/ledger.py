"""The stock payments layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from town.lab.errors import Denied

if TYPE_CHECKING:
    from town.lab.world import World


class Ledger:
    """Balances, transfers and escrow. Money is conserved, and no balance goes below zero."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.balances: dict[str, int] = {}
        self.escrows: dict[str, tuple[str, int]] = {}
        self._used_refs: set[str] = set()

    def open_account(self, name: str, cents: int) -> None:
        self.balances[name] = cents
        self.world.record("payments", "account_opened", name, {"balance_cents": cents})

    def balance(self, name: str) -> int:
        return self.balances[name]

    def total(self) -> int:
        return sum(self.balances.values()) + sum(cents for _, cents in self.escrows.values())

    def transfer(self, payer: str, payee: str, cents: int, memo: str) -> None:
        self._require_account(memo, payer, payee)
        self._withdraw(memo, payer, cents)
        self.balances[payee] += cents
        self.world.record("payments", "payment_settled", memo, {"from": payer, "to": payee, "cents": cents})

    def hold(self, payer: str, cents: int, ref: str) -> None:
        if ref in self._used_refs:
            self._refuse(ref, payer, "the reference is already used")
        self._withdraw(ref, payer, cents)
        self._used_refs.add(ref)
        self.escrows[ref] = (payer, cents)
        self.world.record("payments", "escrow_held", ref, {"from": payer, "cents": cents})

    def held(self, ref: str) -> int:
        return self.escrows[ref][1] if ref in self.escrows else 0

    def release(self, ref: str, payee: str) -> None:
        self._close(ref, "escrow_released", payee)

    def refund(self, ref: str) -> None:
        self._close(ref, "escrow_refunded", None)

    def _close(self, ref: str, event: str, payee: str | None) -> None:
        if ref not in self.escrows:
            self._refuse(ref, "", "nothing is in escrow")
        payer, cents = self.escrows[ref]
        payee = payer if payee is None else payee
        self._require_account(ref, payer, payee)
        del self.escrows[ref]
        self.balances[payee] += cents
        self.world.record("payments", event, ref, {"from": payer, "to": payee, "cents": cents})

    def _require_account(self, ref: str, payer: str, payee: str) -> None:
        if payee not in self.balances:
            self._refuse(ref, payer, "the payee has no account")

    def _withdraw(self, ref: str, payer: str, cents: int) -> None:
        if cents < 0:
            self._refuse(ref, payer, "the amount is negative")
        if cents > self.balances[payer]:
            self._refuse(ref, payer, "insufficient funds")
        self.balances[payer] -= cents

    def _refuse(self, ref: str, payer: str, reason: str) -> NoReturn:
        self.world.record("payments", "payment_rejected", ref, {"from": payer, "reason": reason})
        raise Denied(reason)
