"""Which checkpoints the server holds, going by its log."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from turncheck.history import Event, Turn


@dataclass(frozen=True)
class Checkpoint:
    tokens: int
    made_by: Turn
    line: str
    slot: int = 0
    whole_context: bool = False
    spans: bool = False
    mebibytes: float | None = None

    def suits(self, turn: Turn, tokens: int | None = None) -> bool | None:
        """Whether `turn`'s prompt starts with all of it, or with that many tokens of the prompt that made it."""
        common = turn.prompt.common[self.made_by.number - 1] if turn.prompt.common else None
        if common is not None:
            return (self.tokens if tokens is None else tokens) <= common
        if not self.whole_context:
            return None
        # With no tokenizer, messages are the evidence.
        # A later checkpoint of the same turn may hold the reply too.
        of_prompt = next((each.tokens for each in self.made_by.logged("created")), self.tokens)
        if self.made_by.answered and self.made_by.length not in (None, of_prompt):
            return False  # it was laid on top of something else
        if turn.continues(self.made_by):
            return True if self.tokens == of_prompt else None
        return False if self.made_by.answered else None


@dataclass(frozen=True)
class Ledger:
    live: tuple[Checkpoint, ...] = ()
    gone: tuple[Checkpoint, ...] = field(default=(), repr=False)
    complete: bool = True  # False while the server may hold others, or have dropped some, unseen
    recounted: Mapping[int, bool] = field(default_factory=dict)  # the same for a slot whose count was logged since

    def knows(self, slot: int) -> bool:
        return self.recounted.get(slot, self.complete)

    def after(self, event: Event, turn: Turn) -> "Ledger":
        if event.kind == "created" and event.tokens is not None:
            kept = self._without(event.slot, None) if event.held == 1 else self
            live = (
                *kept.live,
                Checkpoint(
                    event.tokens, turn, event.line, event.slot, event.whole_context, event.spans, event.mebibytes
                ),
            )
            counted = sum(each.slot == event.slot for each in live)
            recount = {} if event.held is None else {event.slot: event.held == counted}
            return replace(kept, live=live, recounted={**kept.recounted, **recount})
        if event.kind == "erased":
            return self._without(event.slot, event.tokens)
        if event.kind in ("cleared", "cut"):
            return self._without(event.slot, None)
        if event.kind == "slept":
            return Ledger()
        if event.kind in ("swapped", "shifted"):
            return Ledger(complete=False)
        return replace(self, complete=False, recounted={}) if event.kind == "unread" else self

    def after_turn(self, turn: Turn) -> "Ledger":
        ledger = self if turn.events is not None else Ledger(complete=False)
        for event in turn.events or []:
            ledger = ledger.after(event, turn)
        return ledger

    def _without(self, slot: int, tokens: int | None) -> "Ledger":
        """Drops the oldest of that length, or all with no length."""
        matching = [each for each in self.live if each.slot == slot and tokens in (None, each.tokens)]
        dropped = matching if tokens is None else matching[:1]
        live = tuple(each for each in self.live if not any(each is other for other in dropped))
        return replace(self, live=live, gone=(*self.gone, *dropped))
