"""A running llama-server: its requests, its counters, and what can be learnt of each turn."""

import contextlib
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from turncheck import apis
from turncheck.errors import BrokenEnvironment, Unsupported
from turncheck.history import Counts, Event, History, Prompt, Request, SlotAction, Turn, attribution
from turncheck.history.cache_model import SharedTokens
from turncheck.http import client, responses
from turncheck.http.client import Client
from turncheck.runtimes import cold_runs, logs
from turncheck.runtimes.base import Server
from turncheck.runtimes.llama_cpp import cold, prompts, scripted_model
from turncheck.runtimes.llama_cpp.features import long_replies
from turncheck.runtimes.llama_cpp.log_patterns import Reader
from turncheck.runtimes.llama_cpp.models import script
from turncheck.runtimes.llama_cpp.prompts import Tokenizer, Tokens
from turncheck.runtimes.llama_cpp.scheduler import LlamaScheduler
from turncheck.runtimes.llama_cpp.scripted_model import ScriptedModel
from turncheck.runtimes.llama_cpp.templates import rewrites
from turncheck.runtimes.llama_cpp.templates.renderer import Renderer
from turncheck.scenario.schema import Scenario, Step
from turncheck.settings import DEFAULT_ALLOWANCE

FEW_CANDIDATES = 6  # for long replies and for sweeps, which list so many
_UNLOADING = 0.2  # seconds


def _counts(usage: responses.Usage, timings: responses.Timings) -> Counts:
    return Counts(
        prompt=usage.prompt_tokens,
        prefilled=timings.prompt_n,
        cached=timings.cache_n,
        cached_in_usage=usage.cached_tokens,
        generated=usage.completion_tokens,
        drafted=timings.draft_n,
        accepted=timings.draft_n_accepted,
    )


class LlamaServer(Server):
    dialect = responses.Dialect(_counts, too_long="exceed_context_size_error")
    reader = Reader

    model_name: str | None = None
    cold_server: cold.ColdServer | None = None  # None: an attached server is its own
    twin_server: Callable[[], AbstractContextManager["LlamaServer"]] | None = None  # started just as this one was
    slot_folder: Path | None = None
    scripted: ScriptedModel | None = None  # of its generated model
    shows_prompts = False
    measures_memory = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._tokenizer, self._shared_tokens = (
            Tokenizer(self.client, self.conditions.command),
            SharedTokens(self.conditions),
        )
        self._prompts: list[Tokens | None] = []
        self.known_pieces: dict[int, str] = {}  # servers of one build and model may share these
        self.known_cold_runs: cold.Known = {}  # and those with the same flags, these
        self._renders_alike = False
        self._template_advice = _TemplateAdvice(self.client)

    def adapted(self, request: Request, step: Step, scenario: Scenario) -> Request:
        if request.api == "ollama-chat" or (step.tag or scenario.tag) != "full":
            raise Unsupported("llama-server has neither model tags nor Ollama's routes")
        if request.slot_actions and self.cold_server is None:
            raise Unsupported("slots are saved and restored only on a server that turncheck starts")
        wants_few = scenario.part(long_replies.ScenarioKeys).long_replies or request.has_tokens
        body = request.body
        body |= {key: body.get(key, 0) for key in ("temperature", "seed")}
        for key in ("logprobs", "top_logprobs", "post_sampling_probs", "response_fields"):
            body.pop(key, None)  # they would hide what `state` compares
        body["n_probs"] = FEW_CANDIDATES if wants_few else cold_runs.CANDIDATES
        body |= {"model": self.model_name} if self.model_name else {}
        if request.api != "completions" and step.request is None:
            options = {"enable_thinking": scenario.thinking, "preserve_thinking": scenario.preserve_thinking}
            own = body.get("chat_template_kwargs", {})
            body["chat_template_kwargs"] = options | own if isinstance(own, dict) else own
        # A bias would override a scenario's own flags for sampling, and so only a call gets one there.
        if self.scripted and (self.conditions.scripted or self.scripted.is_foreign or step.call):
            return scripted_model.for_step(request, step, self.scripted)
        return request

    def readapted(self, request: Request) -> Request:
        return self.scripted.biased(request) if self.scripted else request

    def exchange(self, number: int, request: Request) -> Turn:
        resident = self._resident_while_asleep() if request.wait else None
        answers = [(action, self._slot_action(action, slot)) for action, slot in request.slot_actions]
        turn = super().exchange(number, request)
        turn.resident_before = resident
        if turn.response and request.body.get("logit_bias") == script.CALL_BIAS:
            turn.called_while_thinking = script.calls_while_thinking(turn.response.generated_ids)
        for action, done in answers:
            count = done and done.get("n_saved", done.get("n_restored"))
            turn.slot_tokens = count if isinstance(count, int) else None
            if done == {}:
                turn.slot_action_refused = True
                turn.notes.append(f"the server refused to {action} its slot")
        if request.choices > 1 and turn.events:
            turn.events = _of_the_first_choice(turn.events)
        return turn

    def scheduler(self) -> LlamaScheduler:
        return LlamaScheduler(self.client)

    def _resident_while_asleep(self) -> int | None:
        """The server says that it sleeps a moment before it has unloaded its model."""
        if not (self._running and self.client.ask("/props").get("is_sleeping")):
            return None
        sizes = [self._running.resident_bytes()]
        while len(sizes) < 2 or (sizes[-1] or 0) < (sizes[-2] or 0):
            time.sleep(_UNLOADING)
            sizes.append(self._running.resident_bytes())
        return sizes[-1]

    def _slot_action(self, action: SlotAction, slot: int) -> dict[str, Any] | None:
        """The answer, which is empty if it was refused."""
        if action != "restore-damaged":
            return self.client.ask(f"/slots/{slot}?action={action}", {"filename": "slot"})
        # It is meant to be refused. What matters is the state that the attempt leaves behind.
        self._restore_damaged(f"/slots/{slot}?action=restore")
        return None

    def _restore_damaged(self, route: str) -> None:
        """Copies that end early, as after a full disk: first among the checkpoints, and then within the state."""
        assert self.slot_folder
        saved = self.slot_folder / "slot"
        # The server can write this folder, and untrusted code could leave a link to any file of the user's in it.
        data = saved.read_bytes() if saved.is_file() and not saved.is_symlink() else b""
        for size in (len(data) * 2 // 3, len(data) // 5):
            (self.slot_folder / "damaged").unlink(missing_ok=True)
            with (self.slot_folder / "damaged").open("xb") as file:
                file.write(data[:size])
            self.client.ask(route, {"filename": "damaged"})

    def length(self, request: Request) -> int | None:
        tokens = self._tokenizer.tokens(self._tokenizer.rendered(request), request.images)
        return None if tokens is None else len(tokens)

    def places_of(self, request: Request, tokens: Sequence[int]) -> list[tuple[int, int] | None]:
        return self._tokenizer.places_of(request, tokens)

    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        turn.prompt = Prompt()
        hung = turn.response is not None and turn.response.ended == "timeout"
        # Only the generated projector's tokens are known.
        is_opaque = hung or (turn.request.images and not self.conditions.generated)
        text = None if is_opaque else self._tokenizer.rendered(turn.request)
        if (
            (expected := turn.request.script)
            and self.scripted
            and not hung
            and self.scripted.doubts(turn.request, text)
        ):
            turn.request = turn.request.model_copy(update={"script": replace(expected, understood=False)})
        if text is not None and turn.request.api in apis.TRANSLATED:
            text = self._as_translated(turn, text)
        tokens = self._tokenizer.tokens(text, turn.request.images)
        if turn.request.has_tokens:
            tokens = np.array(turn.request.body["prompt"], np.int32)
        if tokens is not None and turn.request.api in apis.TRANSLATED and turn.prompt.is_as_over_chat is None:
            self._renders_alike = turn.counts.prompt == len(tokens) if turn.answered else self._renders_alike
            tokens = tokens if self._renders_alike else None
        self._shared_tokens.add(turn, tokens, earlier)
        if tokens is not None:
            turn.prompt.length = len(tokens)
            turn.prompt.tokens = prompts.recorded(tokens, turn.prompt.common or [])
            added = {token for token in turn.prompt.tokens.added if token >= 0}
            self._note_pieces(tokens.tolist() if text is None else text, added)
        self._prompts.append(tokens)
        has_other_template = self.conditions.language or not self.conditions.scripted
        if has_other_template and not turn.request.is_dictated:
            turn.advice = self._template_advice.for_turn(turn, earlier)
        # A sanitizer holds freed memory back.
        if (self.measures_memory or turn.request.wait) and self._running and not self.conditions.sanitizers:
            turn.resident = self._running.resident_bytes()
        if not turn.ends_the_server:
            self._follow_up(turn)

    def _follow_up(self, turn: Turn) -> None:
        for each in turn.request.follow_ups:
            turn.route_answers.append(answer := client.send_follow_up(self.client, each))
            if answer.status is None:
                self._note_death(turn, logs.PATIENCE)
                return

    def _as_translated(self, turn: Turn, over_chat: str) -> str | None:
        """The template route takes only chat bodies, so only the server itself can tell what it made of another."""
        is_told = self.shows_prompts and turn.answered and not turn.overlapped
        if (made := self._tokenizer.last_prompt() if is_told else None) is None:
            return over_chat
        self._renders_alike = turn.prompt.is_as_over_chat = made == prompts.as_the_server_shows(over_chat)
        if self._renders_alike:
            return over_chat
        # Older builds pass the template's options on only from chat. They are no part of these APIs.
        plain = {key: value for key, value in turn.request.body.items() if key != "chat_template_kwargs"}
        without_options = self._tokenizer.rendered(turn.request.model_copy(update={"body": plain}))
        if without_options and made == prompts.as_the_server_shows(without_options):
            return without_options
        turn.prompt.over_chat = prompts.as_the_server_shows(over_chat)
        turn.prompt.made = made
        return None if turn.request.images else made

    def _note_pieces(self, text: str | list[int], tokens: set[int]) -> None:
        known = self.known_pieces
        if not known.keys() >= tokens:
            known |= self._tokenizer.pieces(text)
        self.pieces |= {token: known[token] for token in tokens if token in known}

    def run_cold(self, history: History) -> None:
        if self.cold:
            self.cold.add_to(history.turns)
            return
        work = [(turn, prompt) for turn, prompt in zip(history.turns, self._prompts, strict=False) if turn.answered]
        work = [(turn, prompt) for turn, prompt in work if not turn.request.is_dictated]
        if self.cold_server is None:
            cold.on_the_same_server(self.client, work)
            return
        if any(turn.prompt.is_as_over_chat for turn in history.turns):
            self._repeat_over_chat(history.turns)
        cold.on_another_server(self.cold_server, self.known_cold_runs, self.conditions, work)

    def _repeat_over_chat(self, turns: Sequence[Turn]) -> None:
        """The other APIs give no probabilities. A twin with the same prompts and the same reuse gives them."""
        assert self.twin_server
        try:
            with self.twin_server() as twin:
                for turn in turns:
                    if turn.response is None or turn.overlapped or turn.request.disconnect:
                        return  # from here on, timing decides what the cache holds
                    time.sleep(turn.request.wait)
                    is_translated = turn.request.api in apis.TRANSLATED
                    request = turn.request.model_copy(update={"api": "chat"}) if is_translated else turn.request
                    if turn.request.api == "messages":
                        request.body = prompts.without_stamps(request.body)
                    again = twin.exchange(turn.number, request)
                    if is_translated and again.response and again.answered:
                        turn.twin = again.response.model_copy(update={"body": ""})
                    if again.ends_the_server:
                        return
        except BrokenEnvironment:
            return  # `state` then says that there are no probabilities


def _of_the_first_choice(events: list[Event]) -> list[Event]:
    """The other choices' slots log the same counts again. The first one's is the last to start."""
    first = [each.slot for each in events if each.kind == "started"][-1]
    kept = [each for each in events if each.kind != "prefilled" and (each.kind != "started" or each.slot == first)]
    kept += [each for each in events if each.kind == "prefilled"][:1]
    others = [each for each in events if each.kind == "started" and each.slot != first]
    return kept + [each.model_copy(update={"kind": "swapped"}) for each in others]


class _TemplateAdvice:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._step: str | None = None

    def for_turn(self, turn: Turn, earlier: Sequence[Turn]) -> str | None:
        before = attribution.rewritten(turn, earlier, DEFAULT_ALLOWANCE) if turn.answered else None
        if before and self._step is None:
            with contextlib.suppress(BrokenEnvironment):
                self._step = rewrites.remedy_for(Renderer(self._client), before.request.body, turn.request.body)
        return self._step if before else None
