"""Asks the server which option mends its template, the first time that a played turn shows a rewrite."""

import contextlib
from collections.abc import Sequence

from harness.errors import BrokenEnvironment
from harness.history import Turn
from harness.misses import turns as missed_turns
from harness.settings import DEFAULT_ALLOWANCE
from harness.templates import mending
from harness.templates.rendering import Renderer
from harness.wire.client import Client


class TemplateAdvice:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._step: str | None = None

    def for_turn(self, turn: Turn, earlier: Sequence[Turn]) -> str | None:
        before = missed_turns.rewritten(turn, earlier, DEFAULT_ALLOWANCE) if turn.answered else None
        if before and self._step is None:
            with contextlib.suppress(BrokenEnvironment):
                self._step = mending.step_for(Renderer(self._client), before.request.body, turn.request.body)
        return self._step if before else None
