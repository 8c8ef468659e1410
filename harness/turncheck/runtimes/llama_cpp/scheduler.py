"""What llama-server is working on, by its routes for slots and metrics."""

import re

from pydantic import BaseModel, TypeAdapter, ValidationError

from turncheck.http.client import Client
from turncheck.runtimes.overlap import Task


class _Progress(BaseModel):
    n_decoded: int


class _Slot(BaseModel):
    id_task: int = -1  # of a slot that has had none
    is_processing: bool
    next_token: list[_Progress] = []


_SLOTS = TypeAdapter(list[_Slot])
_DEFERRED = re.compile(rb"^llamacpp:requests_deferred (\d{1,9})", re.MULTILINE)


class LlamaScheduler:
    def __init__(self, client: Client) -> None:
        self._client = client

    def tasks(self) -> dict[int, Task] | None:
        try:
            slots = _SLOTS.validate_python(self._client.ask_for_list("/slots"))
        except ValidationError:
            return None
        used = [each for each in slots if each.id_task >= 0 and each.next_token]
        return (
            {each.id_task: Task(each.is_processing, each.next_token[0].n_decoded) for each in used} if slots else None
        )

    def queued(self) -> int:
        found = _DEFERRED.search(self._client.ask_for_bytes("/metrics"))
        return int(found[1]) if found else 0
