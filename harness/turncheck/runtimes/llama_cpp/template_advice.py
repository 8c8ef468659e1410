"""Asks the server which option mends its template, the first time that a played turn shows a rewrite."""

import contextlib
from collections.abc import Sequence

from turncheck.errors import BrokenEnvironment
from turncheck.history import Turn, attribution
from turncheck.http.client import Client
from turncheck.runtimes.llama_cpp.templates import remedies
from turncheck.runtimes.llama_cpp.templates.renderer import Renderer
from turncheck.settings import DEFAULT_ALLOWANCE


class TemplateAdvice:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._step: str | None = None

    def for_turn(self, turn: Turn, earlier: Sequence[Turn]) -> str | None:
        before = attribution.rewritten(turn, earlier, DEFAULT_ALLOWANCE) if turn.answered else None
        if before and self._step is None:
            with contextlib.suppress(BrokenEnvironment):
                self._step = remedies.step_for(Renderer(self._client), before.request.body, turn.request.body)
        return self._step if before else None
