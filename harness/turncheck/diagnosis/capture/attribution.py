"""Whose doing a client's cache miss is."""

from collections.abc import Sequence
from dataclasses import dataclass

from turncheck.diagnosis.capture.changes import OUTSIDE_THE_PROMPT, Change, Difference
from turncheck.history.causes import MEANINGS, Cause, change_outweighs
from turncheck.runtimes.templates import Rendered

_NOT_RENDERED = (Change.MEDIA, Change.OTHER_FIELD)  # a prompt's text does not show these


@dataclass(frozen=True)
class Blame:
    cause: Cause
    candidates: tuple[Cause, ...] = ()  # empty where the cause is certain
    own_step: str | None = None

    @property
    def step(self) -> str:
        if self.cause == Cause.UNKNOWN:
            return "`turncheck diagnose` on the server's log says more"
        return self.own_step or MEANINGS[self.cause].step


def blame(
    found: Sequence[Difference], rendered: Rendered | None, cached: int | None, allowance: int, *, is_interrupted: bool
) -> Blame | None:
    """`cached` is the server's count for a request that missed. Without one, None if nothing points to a miss."""
    changes = {each.cause for each in found}
    for change, cause in OUTSIDE_THE_PROMPT.items():
        if change in changes and not cached:
            return Blame(cause, () if change != Change.SLOT else (cause, Cause.CACHE_UNUSED))
    if Change.STORED_HISTORY in changes:
        return None if cached is None else Blame(Cause.UNKNOWN)
    if Change.ANOTHER in changes and not is_interrupted:
        return Blame(Cause.NEW_CONVERSATION)
    in_prompt = [each for each in found if each.cause not in (*OUTSIDE_THE_PROMPT, Change.ANOTHER)]
    by_server = Cause.SLOT_TAKEN if is_interrupted else Cause.CACHE_UNUSED
    if rendered:
        if rendered.remedy:
            return Blame(Cause.TEMPLATE_REWRITE, (), rendered.remedy)
        wasted = 0 if cached is None else max(0, rendered.kept - cached)
        if change_outweighs(rendered.changed, wasted, allowance):
            return Blame(Cause.PREFIX_CHANGED)
        in_prompt = [each for each in in_prompt if each.cause in _NOT_RENDERED]
        if cached is not None and not in_prompt:
            if is_interrupted:
                return Blame(by_server, (by_server, Cause.RAM_CACHE_EVICTED, Cause.CACHE_UNUSED))
            is_rewound = rendered.changed > allowance
            return (
                Blame(Cause.NO_EARLY_CHECKPOINT, (Cause.NO_EARLY_CHECKPOINT, by_server))
                if is_rewound
                else Blame(by_server)
            )
    if any(each.is_certain for each in in_prompt):
        return Blame(Cause.PREFIX_CHANGED)
    if cached is None:
        return Blame(Cause.PREFIX_CHANGED, (Cause.PREFIX_CHANGED, Cause.UNKNOWN)) if in_prompt else None
    rivals = (by_server,) if rendered else (Cause.TEMPLATE_REWRITE, by_server)
    return Blame(Cause.UNKNOWN, (Cause.PREFIX_CHANGED, *rivals) if in_prompt else rivals)
