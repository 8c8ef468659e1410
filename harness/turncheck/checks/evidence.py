"""One turn with all that a check may read about it."""

from collections.abc import Iterator
from dataclasses import dataclass

from turncheck.apis import TRANSLATED
from turncheck.checks.findings import Judgement, unknown
from turncheck.history import Conditions, History, LoggedTurn, Response, Turn, cache_model
from turncheck.history.cache_model import CacheState


@dataclass(frozen=True)
class Evidence:
    history: History  # from a log, it is partial: this turn, after the one that its slot held if the log shows that
    turn: Turn
    cache: CacheState  # as it stood when the server began to work on the turn
    allowance: int

    @property
    def conditions(self) -> Conditions:
        return self.history.conditions

    @property
    def response(self) -> Response:
        assert self.turn.response is not None, "checks are not called on turns that were never sent"
        return self.turn.response

    @property
    def earlier(self) -> list[Turn]:
        return self.so_far[:-1]

    @property
    def so_far(self) -> list[Turn]:
        return self.history.turns if self.turn.from_log else self.history.turns[: self.turn.number]

    @property
    def follows_slot_restore(self) -> bool:
        if isinstance(self.turn, LoggedTurn):
            return bool(self.turn.slot_files)
        return any(turn.request.slots_of("restore") for turn in self.so_far)

    @property
    def follows_an_overlap(self) -> bool:
        """The order in which the server took those requests then decides what its log can show."""
        return any(turn.overlapped for turn in self.so_far)

    @property
    def fits(self) -> bool | None:
        length, context = self.turn.prompt.length, self.conditions.context
        if length is None or context is None:
            return self.turn.prompt.fits
        return length < context

    @property
    def is_rightly_refused(self) -> bool:
        """Its prompt does not fit, or its step says that it must be."""
        is_due = self.fits is False or ((expected := self.turn.request.expectation) and expected.refused)
        return self.response.ended == "whole" and self.response.error is not None and bool(is_due)

    @property
    def cache_was_moved(self) -> bool:
        """Some builds do not log it."""
        return any(
            turn.logged("shifted", "cut") or (self.conditions.shifts and turn.reused_past_the_shared_start)
            for turn in self.so_far
        )

    @property
    def twin_did_the_same_work(self) -> bool:
        """Whether the server that got this conversation over chat has had the same prompts, and reused as much."""
        return all(
            turn.twin is not None
            and turn.prompt.is_as_over_chat
            and (turn.twin.counts.prompt, turn.twin.counts.cached) == (turn.counts.prompt, turn.counts.cached)
            for turn in self.so_far
            if turn.answered and turn.request.api in TRANSLATED
        )

    @property
    def twin_said_the_same(self) -> bool:
        def words(response: Response) -> tuple[str, str, list[str]]:
            return response.content, response.reasoning, [call.name for call in response.tool_calls]

        return self.turn.twin is not None and words(self.turn.twin) == words(self.response)

    def unanswered(self) -> Judgement | None:
        """For a check that needs an answer and has none: unknown, unless none was due, which a log cannot say."""
        if self.turn.from_log or self.response.ended == "abandoned" or (self.fits is False and self.response.error):
            return None
        if self.is_rightly_refused:
            return None
        if self.response.status and (script := self.turn.request.script) and script.is_open_to_reading:
            return None
        return unknown("the turn was not answered")


def each_turn(history: History, allowance: int) -> Iterator[Evidence]:
    return (Evidence(history, turn, cache, allowance) for turn, cache in cache_model.states(history))
