"""The scenario format, version 1. `docs/scenarios.md` is its manual."""

import random
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, cast

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, Tag, model_validator

from turncheck.apis import CONVERSATION_APIS, Api, ConversationApi, bodies
from turncheck.runtimes import feature_registry
from turncheck.scenario.bodies import Images, WholeRequest, mistake_in
from turncheck.system.strict import FieldError, Strict, as_list

MAX_STEPS = 2_000
MAX_CHARACTERS = 8_000_000
MAX_TOOLS = 512
FIRST_TOOL = "lookup"  # of the made-up ones, and the one that a generated model can call
LONGEST_WAIT = 600  # seconds
FAMILIES = ("hybrid", "recurrent", "sliding", "attention")  # that ordinary scenarios are run on
DEFAULT_FAMILY = FAMILIES[0]
# Of fillers. Stored scenarios depend on these exact words, so they never change.
_WORDS = (
    "agent buffer cache diff error file graph hash index job key line merge node output path query "
    "result slot token user value window yield zone build check draft entry frame group"
).split()

Kind = TypeVar("Kind")

if TYPE_CHECKING:  # a feature reads its own keys through its own classes
    Family = str

    class ScenarioKeys(Strict): ...

    class ServerKeys(Strict): ...

    class StepKeys(Strict): ...

else:

    def _of_all_features(place):
        parts = [keys for each in reversed(feature_registry.FEATURES) if (keys := getattr(each, place))]
        return type(place, tuple(parts), {"__module__": __name__})

    Family = Literal[tuple(feature_registry.FAMILIES)]
    ScenarioKeys = _of_all_features("scenario_keys")
    ServerKeys = _of_all_features("server_keys")
    StepKeys = _of_all_features("step_keys")


class Filler(Strict):
    """Made-up words. One character is one token on a generated model."""

    filler: int = Field(ge=0, le=MAX_CHARACTERS, description="How many characters.")
    seed: int | None = Field(None, description="Fillers with one seed start alike; by default each differs.")


def _shape(value: Any) -> str:
    return "list" if isinstance(value, list) else "mapping" if isinstance(value, dict | Strict) else "scalar"


_Plain = Annotated[str, Tag("scalar")]
_Filled = Annotated[Filler, Tag("mapping")]
Part = Annotated[_Plain | _Filled, Discriminator(_shape)]
Text = Annotated[_Plain | _Filled | Annotated[list[Part], Tag("list")], Discriminator(_shape)]


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class Tool(Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")
    description: Text = "Look something up."
    parameters: dict[str, JsonValue] = Field(
        {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]},
        description="A JSON Schema. By default, one string named q.",
    )


class Call(Strict):
    name: str
    arguments: dict[str, JsonValue] = {"q": "7"}


_ToolOrName = Annotated[Tool, BeforeValidator(_named, json_schema_input_type=Tool | str)]
_CallOrName = Annotated[Call, BeforeValidator(_named, json_schema_input_type=Call | str)]
Tools = Annotated[
    Annotated[int, Field(ge=0, le=MAX_TOOLS), Tag("scalar")]
    | Annotated[list[_ToolOrName], Field(max_length=MAX_TOOLS), Tag("list")],
    Discriminator(lambda value: "list" if isinstance(value, list) else "scalar"),
]
Calls = Annotated[list[_CallOrName], BeforeValidator(as_list, json_schema_input_type=list[Call | str] | Call | str)]
Ability = Literal["settings", "padding", "apis", "slot files", "disconnects", "concurrency"]
ModelTag = Literal["full", "short", "other"]
Arrives = Annotated[
    Annotated[int, Field(ge=1), Tag("scalar")] | Annotated[Literal["prefill"], Tag("mapping")],
    Discriminator(lambda value: "scalar" if str(value).isdecimal() else "mapping"),
]


class Edit(Strict):
    """Changes one character of an earlier message, and sends the last request again."""

    at: Literal["checkpoint", "batch", "window", "last-edit", "start", "end"] = Field(
        description="checkpoint: the last token of the newest checkpoint that ends inside a message."
    )
    offset: int = Field(0, description="Tokens from a checkpoint, batch or window; characters from anything else.")
    older: int = Field(0, ge=0, description="For checkpoint and batch: how many to go back, as far as there are any.")
    message: int = Field(1, ge=1, description="For start and end: which message, the system message included.")


class Message(Strict):
    role: Literal["system", "user", "assistant", "tool"]
    content: Text = ""
    reasoning: Text | None = None
    calls: Calls = []
    image: Images = Field([], description="As a step's.")
    as_said: bool = Field(False, description="It repeats the server's reply, so a live one of its length stands in.")


class Step(StepKeys):
    """One request: exactly one of user, tool, edit, resend, compact, aside, messages and request."""

    user: Text | None = Field(None, description="Adds a user message.")
    tool: Text | None = Field(None, description="Adds this result for each call of the step before.")
    edit: Edit | None = None
    resend: bool = Field(False, description="Sends the last request's messages again.")
    compact: Text | None = Field(None, description="Replaces the history by this one user message.")
    aside: Text | None = Field(None, description="A one-message request outside the conversation.")
    messages: list[Message] | None = Field(None, description="Adds just these, as a recording does.")
    request: WholeRequest | None = Field(None, description="A whole body of any `api`, outside the conversation.")
    after: int = Field(0, ge=0, description="With messages: how many to keep of the last request's, less its system.")

    chat: str = Field("", description="Which of several conversations this belongs to.")
    rewind: int = Field(0, ge=0, description="First takes back this many of the conversation's requests.")
    system: Text | None = Field(None, description="The system message from now on.")
    tools: Tools | None = Field(None, description="The tools from now on.")
    drop_reasoning: bool = Field(False, description="Strips all reasoning from the history.")
    concurrent: bool = Field(False, description="Is sent together with the step before, of another chat.")
    arrives: Arrives | None = Field(
        None, description="Is sent during the prefill of the step before, of another chat, or after so many tokens."
    )

    call: Calls = Field([], description="The assistant answers by calling these tools.")
    reply: Text | None = Field(None, description="The assistant's text in later turns; by default the server's.")
    reasoning: Text | None = Field(None, description="Its reasoning in later turns; by default the server's.")
    stream: bool | None = None
    thinking: bool | None = None
    preserve_thinking: bool | None = None
    max_tokens: int | None = Field(None, ge=1)
    pad_to_context: int | None = Field(None, description="Pads the prompt to the context's size plus this.")
    pad_to_batch: int | None = Field(None, description="Pads the prompt to a multiple of the batch size plus this.")
    keep: bool = Field(True, description="false: later turns leave this step out.")
    disconnect: bool | Literal["generation"] = Field(False, description="Hangs up during prefill, or generation.")
    api: Api = Field("chat", description="The endpoint of this request; by default the scenario's.")
    tag: ModelTag | None = None
    recorded_reuse: float | None = Field(None, ge=0, le=1, description="The share that a recorded server reused.")
    wait: float = Field(0, ge=0, le=LONGEST_WAIT, description="Seconds to wait first. It may be a step by itself.")

    @property
    def is_outside(self) -> bool:
        """Whether it belongs to no conversation."""
        return self.aside is not None or self.request is not None

    @property
    def request_api(self) -> bodies.ConversationApi:
        """Of its `request`: the one that the step names, or else the one that the body shows."""
        return bodies.api_of(self.request) if self.api == "chat" else cast(bodies.ConversationApi, self.api)

    @property
    def overlaps(self) -> bool:
        """Whether it is sent before the step before has been answered."""
        return self.concurrent or self.arrives is not None

    @property
    def is_prelude(self) -> bool:
        """Whether it only waits or acts on a slot, and so is a part of the next request."""
        return self.model_fields_set - {"wait"} in ({"slot"}, {"slot", "id_slot"}) or self.model_fields_set == {"wait"}

    @property
    def expects(self) -> Literal["answer", "call", "anything"]:
        if self.messages is not None or self.request is not None:
            return "anything"
        if self.disconnect or self.api != "chat" or self.pad_to_context is not None or self.max_tokens == 1:
            return "anything"
        return "call" if self.call else "answer"

    @model_validator(mode="after")
    def _is_one_request(self) -> Self:
        given = [self.user, self.tool, self.edit, self.aside, self.compact, self.messages, self.request]
        if sum(each is not None for each in given) + self.resend != 1 and not self.is_prelude:
            raise ValueError(
                "a step needs exactly one of user, tool, edit, resend, compact, aside, messages and request, "
                "unless it has only `wait`, or only `slot` and `id_slot`"
            )
        if self.api not in CONVERSATION_APIS and self.aside is None:
            raise ValueError("only an `aside` can choose this `api`")
        if self.request is not None:
            if self.call:
                raise ValueError("a `request` is a whole body, and takes no `call`")
            if why := mistake_in(self.request, self.request_api):
                raise FieldError(("request",), why)
        if (self.after and self.messages is None) or (self.messages == [] and not self.after):
            raise ValueError("`after` goes with `messages`, and a request needs at least one message")
        if self.aside is not None and self.call:
            raise ValueError("an `aside` has no tools to `call`")
        if (self.pad_to_context, self.pad_to_batch) != (None, None) and self.user is None and self.tool is None:
            raise ValueError("padding needs a `user` or `tool` message to pad")
        return self


class ServerSettings(ServerKeys):
    context: int = Field(8192, ge=256, le=1 << 20, description="Tokens, for each slot unless they are unified.")
    batch: int | None = Field(None, ge=32, description="Tokens prefilled at a time.")


class Scenario(ScenarioKeys):
    version: Literal[1]
    description: str = ""
    runtime: str | None = Field(None, description="The only runtime that this scenario suits.")
    model: Family | None = Field(
        None, description="The only family of generated model to use; hybrid if one is needed."
    )
    api: ConversationApi = "chat"
    server: ServerSettings = ServerSettings()
    system: Text | None = None
    tools: Tools = Field(0, description="A list, or how many to make up. The first made-up one is `lookup`.")
    stream: bool = False
    max_tokens: int = Field(16, ge=1)
    thinking: bool = Field(False, description="The template's enable_thinking.")
    preserve_thinking: bool = Field(False, description="The template keeps reasoning of earlier user turns.")
    send_reasoning: bool = Field(True, description="The client sends reasoning back.")
    tag: ModelTag = Field("full", description="How requests name the model.")
    steps: list[Step] = Field(min_length=1, max_length=MAX_STEPS)

    @property
    def family(self) -> Family:
        return self.model or DEFAULT_FAMILY

    @property
    def needs_source(self) -> bool:
        """Whether it loads a file of the source under test."""
        return any(each.needs_source for each in feature_registry.asked_by(self))

    @property
    def edits_at_checkpoints(self) -> list[int]:
        """The indexes of those steps."""
        return [index for index, step in enumerate(self.steps) if step.edit and step.edit.at == "checkpoint"]

    def part(self, keys: type[Kind]) -> Kind:
        assert isinstance(self, keys)
        return self

    @model_validator(mode="after")
    def _is_a_conversation(self) -> Self:
        tools = [tool for each in (self.tools, *(step.tools for step in self.steps)) for tool in tool_list(each or 0)]
        names = {tool.name for tool in tools}
        kept: dict[str, list[Step]] = {}
        together: list[Step] = []
        for index, step in enumerate(self.steps):
            if step.is_prelude:
                continue
            chat = kept.get(step.chat, [])
            earlier = chat[: max(0, len(chat) - step.rewind)]
            if mistake := _mistake(step, earlier, together, names) or (step.rewind > len(chat) and _TOO_FAR):
                raise FieldError(("steps", index, mistake[0]), mistake[1])
            if isinstance(step.arrives, int) and (why := _never_reached(step.arrives, together[-1], self)):
                raise FieldError(("steps", index, "arrives"), why)
            together = [*together, step] if step.overlaps else [step]
            if not step.is_outside and step.keep:
                kept[step.chat] = [*earlier, step]
        for feature in feature_registry.FEATURES:
            for where, why in feature.mistakes(self):
                raise FieldError(where, why)
        texts = [self.system, *(tool.description for tool in tools)]
        for step in self.steps:
            texts += [step.user, step.aside, step.compact, step.system, step.reply, step.reasoning, step.tool]
            texts += [text for each in step.messages or [] for text in (each.content, each.reasoning)]
        if sum(map(text_length, texts)) > MAX_CHARACTERS:
            raise FieldError(("steps",), f"more text than the limit of {MAX_CHARACTERS:,} characters")
        self.steps[:] = _with_preludes_folded(self.steps)
        return self


def _with_preludes_folded(steps: list[Step]) -> list[Step]:
    """So that each step is one turn."""
    folded, waited, actions = [], 0.0, list[dict[str, Any]]()
    for index, step in enumerate(steps):
        own, waited = vars(step), waited + step.wait
        if waited > LONGEST_WAIT:
            raise FieldError(("steps", index, "wait"), f"more than the limit of {LONGEST_WAIT} s in a row")
        if actions and (step.wait or step.concurrent):
            why = "this cannot follow a step of `slot` alone; put a request between them"
            raise FieldError(("steps", index, "wait" if step.wait else "concurrent"), why)
        if step.is_prelude:
            actions += [{"slot": own["slot"], "id_slot": own["id_slot"] or 0}] if own["slot"] else []
            continue
        keys: dict[str, Any] = {"wait": waited} if waited else {}
        if actions and not (own["slot"] or own["slot_steps"]) and actions[-1]["id_slot"] == (own["id_slot"] or 0):
            keys["slot"] = actions.pop()["slot"]
        if any(each["slot"] == "restore-damaged" for each in actions):
            raise FieldError(("steps", index), "`restore-damaged` must be the last action, on this request's slot")
        keys |= {"slot_steps": [*actions, *own["slot_steps"]]} if actions else {}
        folded.append(Step.model_validate(step.model_dump(exclude_unset=True) | keys) if keys else step)
        waited, actions = 0, []
    if steps[-1].is_prelude:
        raise FieldError(("steps", len(steps) - 1, "slot" if actions else "wait"), "no request follows this")
    return folded


_TOO_FAR = ("rewind", "this conversation has fewer requests to take back")


def _mistake(step: Step, earlier: list[Step], together: list[Step], tools: set[str]) -> tuple[str, str] | None:
    """The field at fault, and why. `earlier` are the steps of its conversation, `together` those just sent."""
    if unknown := [call.name for call in step.call if call.name not in tools]:
        return "call", f"`{unknown[0]}` is not among the scenario's `tools`"
    if step.tool is not None and not (earlier and earlier[-1].call):
        return "tool", "a tool result needs a `call` in the step before"
    if step.after and not earlier:
        return "after", "there is no earlier request to keep messages of"
    if (step.resend or step.edit) and not earlier:
        return "edit" if step.edit else "resend", "there is no earlier request to send again"
    if step.edit and step.edit.at == "last-edit" and not any(each.edit for each in earlier):
        return "edit", "there is no earlier edit"
    if step.concurrent and step.arrives is not None:
        return "arrives", "this takes the place of `concurrent`"
    if step.overlaps:
        if not together or (
            not step.is_outside and any(each.chat == step.chat and not each.is_outside for each in together)
        ):
            return "concurrent" if step.concurrent else "arrives", "this needs a step of another `chat` just before it"
        if step.concurrent and any(each.disconnect for each in (step, *together)):
            return "concurrent", "this cannot go with `slot` or `disconnect`"
    return None


def _never_reached(token: int, before: Step, scenario: Scenario) -> str | None:
    if before.disconnect is True:
        return "the step before hangs up during its prefill"
    limit = before.max_tokens or (before.request or {}).get("max_tokens") or scenario.max_tokens
    if isinstance(limit, int) and token >= limit:
        return f"the step before ends with its token {limit}; raise its `max_tokens`"
    return None


def tool_list(tools: Tools) -> list[Tool]:
    if isinstance(tools, list):
        return tools
    return [
        Tool(name=f"tool_{number}", description=Filler(filler=120, seed=-number))
        if number > 1
        else Tool(name=FIRST_TOOL)
        for number in range(1, tools + 1)
    ]


def text_length(text: Text | None) -> int:
    if isinstance(text, list):
        return sum(map(text_length, text))
    return text.filler if isinstance(text, Filler) else len(text or "")


def filler(length: int, seed: str) -> str:
    # `random()` is the one method whose sequence Python promises to keep.
    draw = random.Random(seed).random
    words = " ".join(_WORDS[int(draw() * len(_WORDS))] for _ in range(length // 4 + 1))
    # No space at the end, which a chat template might trim.
    return words[: length - 1] + "." if length else ""


def expand(text: Text, place: str) -> str:
    """`place` tells the fillers of a scenario apart."""
    if isinstance(text, list):
        return "".join(expand(part, f"{place}.{index}") for index, part in enumerate(text))
    if isinstance(text, Filler):
        return filler(text.filler, place if text.seed is None else str(text.seed))
    return text
