"""What a turn sends, and what its scenario expects of it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, JsonValue

from turncheck.apis import Api
from turncheck.history.arrivals import Moment
from turncheck.history.scripts import Call, Intent, Script, without_cues
from turncheck.system.strict import Strict, as_list

SlotAction = Literal["save", "restore", "erase", "restore-damaged"]
EMPTYING: tuple[SlotAction, ...] = ("erase", "restore-damaged")  # a restore that fails may leave a slot empty


class Expectation(Strict):
    """What a scenario asks of one step, beyond the checks."""

    most_prefilled: int | None = Field(None, ge=0, description="Tokens.")
    least_cached: int | None = Field(None, ge=0, description="Tokens.")
    refused: bool | None = Field(None, description="Whether the server answers with an error.")
    reply: str | None = Field(None, description="Text that the reply contains.")


# A request to one of the server's other routes, which is sent once a conversation is over.
class FollowUp(Strict):
    route: str
    body: dict[str, JsonValue] | list[JsonValue] | None = Field(None, description="With none, the request is a GET.")
    name: str | None = Field(None, description="For a later one's `like`.")
    status: Annotated[list[int], BeforeValidator(as_list, json_schema_input_type=list[int] | int)] = Field(
        [200], min_length=1, description="The HTTP status that is expected, or several."
    )
    has: JsonValue = Field(None, description="What the answer must hold. It may have more keys.")
    like: str | None = Field(None, description="The name of an earlier one, whose answer this one's must equal.")
    keys: list[str] = Field([], description="With `like`: only in these keys.")


class Request(BaseModel):
    api: Api = "chat"
    body: dict[str, Any]  # for `messages` and `responses`, the chat body that theirs is made from
    expects: Literal["answer", "call", "anything"] = "anything"
    disconnect: bool = False  # the client hangs up during prefill
    while_generating: bool = False  # or, with this, at the first token
    concurrent: bool = False  # sent without waiting for the answer to the request before
    arrives: Moment | None = None  # with that: not at once, but at this moment of the request before
    slot_action: SlotAction | None = None  # done just before, to the slot that the request names
    slot_steps: list[tuple[SlotAction, int]] = []  # done before that, each to a slot of its own
    wait: float = 0  # seconds, before those
    recorded_reuse: float | None = None  # the share of the prompt that was reused when it was recorded
    own_fields: list[str] = []  # of the body, that the scenario gave
    expectation: Expectation | None = None
    intent: Intent | None = None  # what a generated model is steered to
    wanted_calls: list[Call] = []  # those that the scenario names
    script: Script | None = None  # what it then says, under a template that is not turncheck's own
    follow_ups: list[FollowUp] = []  # sent after this, the last request

    @property
    def unsteered(self) -> "Request":
        """Without what depends on the generated model, which each side of a change may have its own of."""
        body = {key: value for key, value in self.body.items() if key != "logit_bias" or self.intent is None}
        if self.is_dictated:
            body["messages"] = [each | {"content": without_cues(each["content"])} for each in body["messages"]]
        expectation = None if self.is_dictated else self.expectation
        return self.model_copy(update={"body": body, "script": None, "expectation": expectation})

    @property
    def is_dictated(self) -> bool:
        """It spells its reply for a model that says anything, and whose probabilities tell nothing of the cache."""
        return self.script is not None and self.script.cues is not None

    @property
    def choices(self) -> int:
        return int(self.body.get("n", 1))

    @property
    def pinned_slot(self) -> int | None:
        slot: int = self.body.get("id_slot", -1)
        return slot if slot >= 0 else None

    @property
    def slot_actions(self) -> list[tuple[SlotAction, int]]:
        """All, in order, each with its slot."""
        return [*self.slot_steps, *([(self.slot_action, self.pinned_slot or 0)] if self.slot_action else [])]

    def slots_of(self, *actions: SlotAction) -> list[int]:
        return [slot for action, slot in self.slot_actions if action in actions]

    @property
    def empties_the_slot(self) -> bool:
        return bool(self.slots_of(*EMPTYING))

    @property
    def may_use_cache(self) -> bool:
        return self.body.get("cache_prompt") is not False

    @property
    def has_tokens(self) -> bool:
        """Whether its prompt is a token array."""
        return self.api == "completions" and isinstance(self.body.get("prompt"), list)

    @property
    def images(self) -> list[str]:
        contents = [message.get("content") for message in self.body.get("messages", [])]
        parts = [part for each in contents if isinstance(each, list) for part in each]
        return [str(part["image_url"]) for part in parts if "image_url" in part]

    def continues(self, earlier: "Request") -> bool:
        """Whether this is `earlier` again, with no change but added messages."""
        before, now = earlier.body.get("messages"), self.body.get("messages")
        return (
            self.api == earlier.api
            and before is not None
            and now is not None
            and now[: len(before)] == before
            and all(self.body.get(key) == earlier.body.get(key) for key in _PROMPT_SETTINGS)
        )


_PROMPT_SETTINGS = ("tools", "model", "chat_template_kwargs", "lora", "reasoning_effort")
