"""A history and its turns. One that is made from a log alone is partial: it has no messages, and lacks turns."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field, InstanceOf

from turncheck.history.arrivals import Arrival
from turncheck.history.events import Event, EventKind, FeatureEventKind, LogFacts, SanitizerReport
from turncheck.history.requests import Request
from turncheck.history.responses import Counts, Logprobs, Response, RouteAnswer
from turncheck.history.scripts import Language

LONG_REPLY = 24  # tokens
LONG_SESSION = 24  # turns
_FINGERPRINT = re.compile(r'"system_fingerprint": *"([\w.-]{1,40})"')


class PromptTokens(BaseModel):
    """A prompt's tokens, less those that an earlier turn's record has."""

    digest: str
    base: int = 0  # that turn
    kept: int = 0  # leading tokens of its prompt
    added: list[int]


class Prompt(BaseModel):
    """The prompt, measured apart from the response that is being judged."""

    length: int | None = None
    fits: bool | None = None  # when the length is not known: whether an empty cache accepts it
    shared: int | None = None  # at least this many leading tokens were in the cache
    follows: int | None = None  # the turn that the cache held, where a slot restore brought back an older one
    held_elsewhere: int | None = None  # the turn that it continues, where another slot or the RAM cache had that
    common: list[int | None] | None = None  # leading tokens in common with each earlier turn's prompt
    tokens: PromptTokens | None = None
    is_as_over_chat: bool | None = None  # for another API, where the server shows the prompt that it made
    made: str | None = None  # that prompt, where the template's options do not explain the difference
    over_chat: str | None = None  # and chat's


class ColdRun(BaseModel):
    logprobs: Logprobs | None = None
    control: Logprobs | None = None  # a second cold run, batched otherwise, to show the noise
    noise: float | None = None  # between generating some tokens and prefilling them, on a text of its own
    missing: str | None = None  # why there is none
    skipped: bool = False  # on purpose: both sides of a change gave the very same responses
    generated_ids: list[int] = []  # the same reply, generated afresh
    top_logprobs: list[list[float]] = []
    alike: "ColdRun | None" = None  # with a lossy cache: in two parts, split where the warm run took up its work
    speculated: bool = False  # a flag that turncheck did not set made it draft too
    last_logprobs: Logprobs | None = None  # for a long reply's last token, with all before it as the prompt


class Turn(BaseModel):
    number: int
    request: Request
    response: Response | None = None  # None: never sent, because the server was gone
    exit_status: str | None = None  # set if the server had ended after this turn
    overlapped: bool = False  # with another request
    arrival: Arrival | None = None  # where it fell among those, if their order is known
    slot_action_refused: bool = False
    slot_tokens: int | None = None  # that the server says it saved or restored
    last_words: list[str] = []
    sanitizer_reports: list[SanitizerReport] = []
    unmarked_reports: list[str] = []  # log lines that look like one, and that anyone may have written
    events: list[Event] | None = None  # None: no log, or this turn's lines could not be told apart
    prompt: Prompt = Prompt()
    cold: ColdRun = ColdRun(missing="no cold run was made")
    twin: Response | None = None  # for another API: a second server's answer to the same conversation over chat
    resident: int | None = None  # bytes of the server's own memory after the turn
    resident_before: int | None = None  # the same while it slept, in the wait before the turn
    route_answers: list[RouteAnswer] = []  # to the request's follow-ups, as far as the server lasted
    called_while_thinking: bool = False  # the generated model's bias for a call won before its reasoning was closed
    advice: str | None = None  # the runtime's cheapest remedy, should this turn fail
    notes: list[str] = []
    from_log: InstanceOf[LogFacts] | None = Field(default=None, exclude=True)  # set where only a log tells of it

    @property
    def answered(self) -> bool:
        response = self.response
        return response is not None and response.ended == "whole" and response.error is None

    @property
    def error(self) -> str | None:
        return self.response.error if self.response else None

    @property
    def too_long(self) -> bool:
        return self.response is not None and self.response.too_long

    @property
    def is_unordered(self) -> bool:
        return self.overlapped and self.arrival is None

    @property
    def missed_its_moment(self) -> bool:
        """Also where nothing shows whether it did."""
        return self.request.arrives is not None and not (self.arrival and self.arrival.on_time)

    @property
    def ends_the_server(self) -> bool:
        return self.exit_status is not None or (self.response is not None and self.response.ended == "timeout")

    @property
    def slot(self) -> int:
        return self.from_log.slot if self.from_log else next((event.slot for event in self.logged("started")), 0)

    @property
    def lost_every_cache(self) -> bool:
        """Just before it, the server dropped all that it held."""
        return bool(self.logged("slept"))

    @property
    def counts(self) -> Counts:
        return self.response.counts if self.response and (self.from_log or self.answered) else Counts()

    @property
    def length(self) -> int | None:
        return self.prompt.length if self.prompt.length is not None else self.counts.prompt

    @property
    def prefilled(self) -> int | None:
        return self.counts.prefilled

    @property
    def reused(self) -> int | None:
        """A log may show it even if it ends before the prefill does."""
        if self.from_log:
            return self.counts.cached
        return None if self.length is None or self.prefilled is None else self.length - self.prefilled

    @property
    def shared_margin(self) -> int:
        return self.from_log.shared_margin if self.from_log else 0

    @property
    def needed(self) -> int | None:
        """Tokens that no cache could have saved. The last one is always processed."""
        if self.length is None or self.prompt.shared is None or self.prefilled is None:
            return None
        return min(max(self.length - self.prompt.shared, 1), self.prefilled)

    @property
    def wasted(self) -> int | None:
        return None if self.prefilled is None or self.needed is None else self.prefilled - self.needed

    def continues(self, earlier: "Turn") -> bool:
        """A log has no messages, so there it means that nothing speaks against it."""
        if self.from_log:
            return self.from_log.matched is not False and self.request.api == earlier.request.api
        return self.request.continues(earlier.request)

    def common_with(self, earlier: "Turn") -> int | None:
        """Leading tokens that their prompts have in common."""
        return self.prompt.common[earlier.number - 1] if self.prompt.common else None

    @property
    def reused_past_the_shared_start(self) -> bool:
        return self.prompt.shared is not None and (self.counts.cached or 0) > self.prompt.shared + 1

    def logged(self, *kinds: EventKind | FeatureEventKind) -> list[Event]:
        events = self.events
        return [event for event in events if event.kind in kinds] if events else []

    def lines(self, *kinds: EventKind | FeatureEventKind) -> list[str]:
        return [event.line for event in self.logged(*kinds)]


class LoggedTurn(Turn):
    """Its events begin with what happened to the server since the request before."""

    from_log: InstanceOf[LogFacts] = Field(exclude=True)

    @property
    def restored(self) -> Event | None:
        return next((each for each in reversed(self.logged("restored")) if each.tokens is not None), None)

    @property
    def slot_files(self) -> list[Event]:
        """A log does not tell a restore of its slot from a save."""
        return [each for each in self.logged("swapped") if each.variant == "slot-file" and each.slot == self.slot]


class ChatTemplate(BaseModel):
    text: str
    bos: str = ""
    eos: str = ""


class Conditions(BaseModel):
    """What is known of the server, and so how much a check may conclude."""

    context: int | None = None
    fresh: bool = True  # its cache was empty at the first turn
    generated: bool = False  # the model is one of turncheck's
    scripted: bool = False  # the model is known to call and answer when told to
    exact: bool = False  # healthy warm and cold runs are known to agree
    needs_checkpoints: bool | None = None  # the model cannot rewind without one
    one_cache: bool = False  # one slot and no RAM cache
    ram_cache: bool = False  # prompts that leave a slot are known to be kept
    lossy: bool = False  # flash attention, or a cache of 16 bits or fewer
    shifts: bool = False  # it may move a part of its cache
    exact_shifts: bool = False  # the model is one whose cache a healthy shift leaves right
    ties_on_images: bool = False  # after an image, the answer depends on which cells the tokens lie in
    plain_sampling: bool = False  # unless a request says otherwise, the likeliest token is taken
    upstreams_defaults: bool = False
    batch: int | None = None
    window: int | None = None
    no_answers: str | None = None  # why the model's words mean nothing
    command: list[str] = []
    sanitizers: list[str] = []  # that the program is seen to have
    language: Language | None = None  # that the generated model has learnt
    template: ChatTemplate | None = None  # one that the source under test publishes


class Resources(BaseModel):
    """What one run of a conversation took."""

    seconds: dict[int, float] = {}  # by turn
    peak_mebibytes: float | None = None
    descriptors_left: int | None = None  # open at its end, less those that were open at its start
    was_busy: bool = False  # the machine had more work than cores


class History(BaseModel):
    version: Literal[1] = 1
    scenario: str
    runtime: str
    conditions: Conditions = Conditions()
    features: list[str] = []  # that the scenario asks for
    turns: list[Turn] = []
    resources: list[Resources] = []  # of this run, and of a repeat where the first showed a gross loss
    other_lines: list[str] = []  # one of each kind of log line that is no event, to show rewording
    pieces: dict[int, str] = {}  # the bytes of each token in the prompts, as Latin-1

    @property
    def is_in_order(self) -> bool:
        """Checks find an earlier turn by its number."""
        return all(
            turn.number == index + 1
            and (turn.prompt.common is None or len(turn.prompt.common) == index)
            and 0 <= (turn.prompt.held_elsewhere or 0) <= index
            and (turn.prompt.tokens is None or 0 <= turn.prompt.tokens.base <= index)
            for index, turn in enumerate(self.turns)
        )

    @property
    def fingerprint(self) -> str | None:
        """The build's number and commit, as its responses state them."""
        stated = (_FINGERPRINT.search(turn.response.body) for turn in self.turns if turn.response)
        return next((each[1] for each in stated if each), None)

    def tokens_of(self, turn: Turn) -> list[int]:
        """Empty where they were not recorded."""
        parts = []
        part = turn.prompt.tokens
        while part:
            parts.append(part)
            part = self.turns[part.base - 1].prompt.tokens if part.base else None
        tokens: list[int] = []
        for part in reversed(parts):
            tokens[part.kept :] = part.added
        return tokens

    def text_of(self, tokens: Sequence[int]) -> str:
        spelt = "".join(self.pieces.get(token, f"<token {token}>") for token in tokens)
        return spelt.encode("latin-1", errors="replace").decode(errors="replace")
