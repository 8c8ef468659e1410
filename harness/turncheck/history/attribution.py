"""The one place that decides the cause of a cache miss. Where the evidence allows several causes, it names them all."""

from dataclasses import dataclass
from typing import NamedTuple

from turncheck.history.causes import MEANINGS, Cause, change_outweighs


@dataclass(slots=True)
class Attribution:
    cause: Cause
    candidates: tuple[Cause, ...] = ()  # empty where the cause is certain
    remedy: str | None = None  # for this very case

    @property
    def step(self) -> str:
        if self.cause == Cause.UNKNOWN:
            return "`turncheck diagnose` on the server's log says more"
        return self.remedy or MEANINGS[self.cause].step


class RequestChanges(NamedTuple):
    """How a client's request differs from the last one of its conversation."""

    setting: Cause | None = None  # that a field outside the prompt would be
    history_is_stored: bool = False  # by the server, so that the bodies cannot be compared
    is_new_conversation: bool = False
    is_interrupted: bool = False  # by another conversation's request
    rendered: tuple[int, int, str | None] | None = None  # tokens kept and changed, and the remedy if by the template
    may_change_prompt: bool = False  # this and the next go by the differences that `rendered` does not show
    changes_prompt: bool = False


def of_request(changes: RequestChanges, cached: int | None, allowance: int) -> Attribution | None:
    """`cached` is the server's count for a request that missed. Without one, None if nothing points to a miss."""
    if changes.setting and not cached:
        is_certain = changes.setting != Cause.PINNED_SLOT
        return Attribution(changes.setting, () if is_certain else (changes.setting, Cause.CACHE_UNUSED))
    if changes.history_is_stored:
        return None if cached is None else Attribution(Cause.UNKNOWN)
    if changes.is_new_conversation and not changes.is_interrupted:
        return Attribution(Cause.NEW_CONVERSATION)
    by_server = Cause.SLOT_TAKEN if changes.is_interrupted else Cause.CACHE_UNUSED
    if changes.rendered:
        kept, changed, remedy = changes.rendered
        if remedy:
            return Attribution(Cause.TEMPLATE_REWRITE, remedy=remedy)
        if change_outweighs(changed, 0 if cached is None else max(0, kept - cached), allowance):
            return Attribution(Cause.PREFIX_CHANGED)
        if cached is not None and not changes.may_change_prompt:
            if changes.is_interrupted:
                return Attribution(by_server, (by_server, Cause.RAM_CACHE_EVICTED, Cause.CACHE_UNUSED))
            if changed > allowance:
                return Attribution(Cause.NO_EARLY_CHECKPOINT, (Cause.NO_EARLY_CHECKPOINT, by_server))
            return Attribution(by_server)
    if changes.changes_prompt:
        return Attribution(Cause.PREFIX_CHANGED)
    if cached is None:
        likely = Attribution(Cause.PREFIX_CHANGED, (Cause.PREFIX_CHANGED, Cause.UNKNOWN))
        return likely if changes.may_change_prompt else None
    rivals = (by_server,) if changes.rendered else (Cause.TEMPLATE_REWRITE, by_server)
    return Attribution(Cause.UNKNOWN, (Cause.PREFIX_CHANGED, *rivals) if changes.may_change_prompt else rivals)
