"""Whose doing a client's cache miss is. A live llama-server is asked how its template renders the two requests."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turncheck.diagnosis.capture import bodies
from turncheck.diagnosis.capture.bodies import Body
from turncheck.diagnosis.capture.changes import OUTSIDE_THE_PROMPT, Change, Difference
from turncheck.errors import BrokenEnvironment
from turncheck.history.causes import MEANINGS, Cause, change_outweighs
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.templates import remedies
from turncheck.runtimes.llama_cpp.templates import renderer as rendering
from turncheck.runtimes.llama_cpp.templates.renderer import Refused, Renderer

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


class Rendered(NamedTuple):
    """Two requests as the server's template renders them."""

    kept: int  # tokens that the later prompt starts with
    changed: int  # tokens of the earlier prompt past those
    template_step: str | None  # set if the template would have parted there had the client only appended


class Asker:
    def __init__(self, client: Client, allowance: int) -> None:
        self._client, self._allowance = client, allowance
        self._steps: dict[str | None, str] = {}  # by model, since finding one takes many requests

    def rendered(self, before: Body, now: Body) -> Rendered | None:
        """None if the server is no llama-server, or will not render them."""
        with contextlib.suppress(Refused, BrokenEnvironment):
            renderer = Renderer(self._client, now.model)
            if renderer.source and before.model == now.model:
                return self._rendered(renderer, before, now)
        return None

    def _rendered(self, renderer: Renderer, before: Body, now: Body) -> Rendered:
        earlier, later = bodies.as_chat(before), bodies.as_chat(now)
        old, new = renderer.prompt(earlier), renderer.prompt(later)
        at = rendering.common_length(old, new)
        kept = renderer.count(old[:at])
        changed = max(0, min(renderer.count(old), renderer.count(new)) - kept)
        added = later["messages"][len(earlier["messages"]) :]
        appended = rendering.with_messages(earlier, added)
        if changed <= self._allowance or not added:
            return Rendered(kept, changed, None)
        parts_at = rendering.common_length(old, renderer.prompt_or_none(appended) or old)
        if parts_at > at:
            return Rendered(kept, changed, None)
        if now.model not in self._steps:
            self._steps[now.model] = remedies.step_for(renderer, earlier, appended)
        return Rendered(kept, changed, self._steps[now.model])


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
        if rendered.template_step:
            return Blame(Cause.TEMPLATE_REWRITE, (), rendered.template_step)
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
