"""One request as a log alone tells it. None always means that the log does not say."""

from dataclasses import dataclass, field

from harness.apis import Api
from harness.history import Event, EventKind


@dataclass
class LoggedRequest:
    line: int  # where it starts in the log
    server: str = ""  # tells apart the servers of a mixed log
    slot: int = 0
    task: int | None = None
    api: Api = "chat"
    events: list[Event] = field(default_factory=list)
    held: list[Event] = field(default_factory=list)  # checkpoints that its own lines show to be there at its start

    prompt: int | None = None
    prefilled: int | None = None
    reused: int | None = None
    shared: int | None = None  # leading tokens in common with the cache, at least
    shared_margin: int = 0  # how many more it may be
    in_cache: int | None = None  # before it
    left_in_cache: int | None = None
    context: int | None = None
    checkpoint_limit: int | None = None
    prefill_ms: float | None = None

    appends: bool | None = None  # the server says that it continues the last conversation
    swapped: bool = False  # it got another cache than the one that its slot's last request left
    finished: bool = False
    error: str | None = None
    too_long: bool = False
    crash: list[str] = field(default_factory=list)
    advice: str | None = None

    def logged(self, *kinds: EventKind) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    @property
    def restored(self) -> int | None:
        for event in self.events:
            if event.kind == "restored":
                return event.tokens
            if event.kind in ("created", "prefilled"):  # a later restore only rewinds to what was just processed
                break
        return 0 if self.reused == 0 or self.logged("restore-failed") else None

    @property
    def to_prefill(self) -> int | None:
        """Settled once the server has chosen what to reuse, even where the log ends before the prefill does."""
        return (
            self.prefilled
            if self.prompt is None or self.reused is None
            else self.prefilled or self.prompt - self.reused
        )
