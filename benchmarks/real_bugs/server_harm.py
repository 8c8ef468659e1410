"""Shows the harm of each `server-NN.patch` over plain HTTP: `server_NN` is true of a server that has the bug."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from plain_server import Server, serve

from turncheck.runtimes.llama_cpp.models import accessories, generated
from turncheck.runtimes.llama_cpp.models.script import ENDLESS_BIAS

CHAT = "/v1/chat/completions"
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
SCHEMA = {"type": "object", "properties": {"k": {"const": 7}}, "required": ["k"], "additionalProperties": False}
ROUNDING = 1e-3  # in a log-probability
PICTURE = "data:image/x-portable-pixmap;base64," + base64.b64encode(b"P6 32 32 255\n" + bytes(range(256)) * 12).decode()
WITH_PICTURE = [{"type": "image_url", "image_url": {"url": PICTURE}}, {"type": "text", "text": "What is this?"}]

model = generated.path


def text(topic: str, length: int) -> str:
    """That many tokens. The last is a newline, after which the next token depends most on the state."""
    return "".join(f"{topic}{number} " for number in range(length))[: length - 1] + "\n"


def user(content: object) -> dict[str, object]:
    return {"role": "user", "content": content}


def chat(server: Server, content: object = "Hello", **body: Any) -> Any:
    return server.ask(CHAT, **{"messages": [user(content)], "max_tokens": 60} | body)


def message(server: Server, **body: Any) -> Any:
    return chat(server, **body)["choices"][0]["message"]


def complete(server: Server, prompt: str, **body: Any) -> Any:
    return server.ask("/completion", **{"prompt": prompt, "n_predict": 1} | body)


def reused(server: Server, prompt: str, **body: Any) -> int:
    return complete(server, prompt, **body)["timings"]["cache_n"]


def differs_from_cold(server: Server, prompt: str, **body: Any) -> bool:
    replies = [complete(server, prompt, n_probs=5, cache_prompt=is_warm, **body) for is_warm in (True, False)]
    warm, cold = (each["completion_probabilities"][0]["top_logprobs"] for each in replies)
    return any(abs(one["logprob"] - other["logprob"]) > ROUNDING for one, other in zip(warm, cold, strict=True))


def drafting_for_itself(family: str) -> list[object]:
    flags = "--spec-type draft-simple --spec-draft-n-max 4 --spec-draft-p-min 0 -ctkd f32 -ctvd f32"
    talkative = accessories.changed(model(family), [accessories.talkative])
    return [talkative, "-md", talkative, *flags.split()]


def rejects_drafts(reply: Any) -> bool:
    """A model that drafts for itself has no cause to."""
    return reply["timings"].get("draft_n_accepted", 0) < reply["timings"].get("draft_n", 1)


@contextmanager
def serve_with_slot_files(executable: Path, *arguments: Any) -> Iterator[Server]:
    with (
        TemporaryDirectory() as folder,
        serve(executable, *arguments, "--slot-save-path", folder, "-cram", 0) as server,
    ):
        yield server


def slot_file(server: Server, action: str) -> None:
    server.post(f"/slots/0?action={action}", json={"filename": "slot"}).raise_for_status()


def follows_schema(reply: str) -> bool:
    return "".join(reply.split()).strip("`json") == json.dumps({"k": 7}, separators=(",", ":"))


def server_01(executable: Path) -> bool:
    with serve(executable, model("attention"), "--reasoning-budget", 30) as server:
        return len(message(server, thinking_budget_tokens=5, logit_bias=ENDLESS_BIAS)["reasoning_content"]) > 5


def server_02(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        body = {"prompt": "Hello", "n_predict": 8, "grammar": 'root ::= "yes"', "ignore_eos": True}
        try:
            return server.post("/completion", json=body).is_server_error
        except httpx.TransportError:
            return True


def server_03(executable: Path) -> bool:
    with serve(executable, *drafting_for_itself("hybrid")) as server:
        # The drafter knows nothing of the bias, so it is always wrong.
        return complete(server, "Hello", n_predict=20, logit_bias=ENDLESS_BIAS)["timings"]["draft_n_accepted"] > 0


def server_04(executable: Path) -> bool:
    with serve(executable, model("hybrid"), "-cram", 0) as server:
        complete(server, text("a", 5))
        complete(server, text("b", 30))
        return differs_from_cold(server, text("b", 6))


def server_05(executable: Path) -> bool:
    with serve(executable, model("attention"), "--mmproj", accessories.plain_projector()) as server:
        return chat(server, "\0" + text("a", 200))["usage"]["prompt_tokens"] < 200


def server_06(executable: Path) -> bool:
    with serve(executable, *drafting_for_itself("attention")) as server:
        tokens = chat(server, logprobs=True, top_logprobs=2)["choices"][0]["logprobs"]["content"]
        return not all(each["top_logprobs"] for each in tokens)


def server_07(executable: Path) -> bool:
    flags = ["--spec-type", "draft-mtp", "--spec-draft-p-min", 0, "--mmproj", accessories.grid_projector()]
    with serve(executable, accessories.with_draft_head(model("hybrid")), *flags) as server:
        return "error" in chat(server, WITH_PICTURE, logit_bias=ENDLESS_BIAS)


def server_08(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        return [reused(server, text(topic, 300), id_slot=0) for topic in "aba"][-1] == 0


def server_09(executable: Path) -> bool:
    with serve(executable, model("attention"), "-np", 2) as server:
        return chat(server, n=2, max_tokens=10, logit_bias=ENDLESS_BIAS)["usage"]["completion_tokens"] != 20


def server_10(executable: Path) -> bool:
    with serve(executable, model("attention"), "--grammar", 'root ::= "yes"') as server:
        return complete(server, "Hello", n_predict=8)["content"] != "yes"


def server_11(executable: Path) -> bool:
    with serve_with_slot_files(executable, *drafting_for_itself("attention")) as server:
        complete(server, text("a", 200))
        slot_file(server, "save")
        complete(server, text("b", 300))
        slot_file(server, "restore")
        return rejects_drafts(complete(server, text("a", 200) + "\n\n", n_predict=40))


def server_12(executable: Path) -> bool:
    flags = ["--reasoning-budget", 0, "--reasoning-budget-message", "Time to answer."]
    with serve(executable, model("attention"), *flags) as server:
        return "answer" in message(server, **NO_THINKING)["content"]


def server_13(executable: Path) -> bool:
    with serve_with_slot_files(executable, model("hybrid")) as server:
        complete(server, text("a", 100))
        slot_file(server, "save")
        complete(server, text("b", 90))
        slot_file(server, "restore")
        return differs_from_cold(server, text("a", 99))


def server_14(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        return len(message(server, reasoning_budget_tokens=5, logit_bias=ENDLESS_BIAS)["reasoning_content"]) > 5


def server_15(executable: Path) -> bool:
    flags = "-fa on -ctk q8_0 -ctv q8_0 --cache-reuse 32".split()
    with serve(executable, accessories.changed(model("mla"), [accessories.shiftable]), *flags) as server:
        complete(server, text("a", 100) + text("B", 100) + text("c", 100))
        try:
            complete(server, text("a", 100) + text("c", 100) + "More")
        except httpx.TransportError:
            return True
        return False


def server_16(executable: Path) -> bool:
    with serve(executable, model("hybrid-sliding")) as server:
        complete(server, text("a", 400))
        return reused(server, text("a", 400) + "More") < 400


def server_17(executable: Path) -> bool:
    with serve_with_slot_files(executable, model("hybrid")) as server:
        complete(server, text("a", 300))
        slot_file(server, "save")
        complete(server, text("b", 300))
        slot_file(server, "restore")
        return reused(server, text("a", 300)) == 0


def server_18(executable: Path) -> bool:
    with serve(executable, model("hybrid")) as server:
        first = complete(server, text("a", 100), n_predict=50, logit_bias=ENDLESS_BIAS)
        return reused(server, text("a", 100) + first["content"] + "More") < 149


def server_19(executable: Path) -> bool:
    with serve(executable, model("sliding")) as server:
        complete(server, text("a", 400))
        complete(server, text("b", 400))
        return reused(server, text("a", 400) + "More") < 400


def server_20(executable: Path) -> bool:
    with serve(executable, model("attention"), "-np", 2) as server:
        complete(server, text("a", 300))
        complete(server, text("b", 300), n=2)
        return reused(server, text("a", 300)) == 0


def server_21(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        return "{" not in message(server, response_format={"type": "json_object"}, **NO_THINKING)["content"]


def server_22(executable: Path) -> bool:
    with serve(executable, model("attention"), "--spec-type", "ngram-map-k") as server:
        chat(server, text("a", 400))
        try:
            chat(server, text("b", 200))
        except httpx.TransportError:
            return True
        return False


def server_23(executable: Path) -> bool:
    with serve(executable, model("sliding"), "--swa-full", "-cram", 0) as server:
        complete(server, text("a", 100) + text("b", 100))
        return reused(server, text("a", 100) + text("c", 100)) < 100


def server_24(executable: Path) -> bool:
    with serve(executable, *drafting_for_itself("hybrid")) as server:
        return len(message(server, thinking_budget_tokens=10, logit_bias=ENDLESS_BIAS)["reasoning_content"]) > 10


def server_25(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        reply = message(server, response_format={"type": "json_schema", "schema": SCHEMA}, **NO_THINKING)
        return not follows_schema(reply["content"])


def server_26(executable: Path) -> bool:
    with serve(executable, model("attention"), "--mmproj", accessories.plain_projector()) as server:
        return "error" in chat(server, "What does <__media__> mean in this source file?")


def server_27(executable: Path) -> bool:
    with serve(executable, model("hybrid"), "-cram", 0) as server:
        turns = [text(topic, 100) for topic in "abcde"]
        for count in range(1, 6):
            complete(server, "".join(turns[:count]))
        return reused(server, "".join(turns[:3]) + "Edited") < 290


def server_28(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        reply = message(server, response_format={"type": "json_object"}, json_schema=SCHEMA, **NO_THINKING)
        return not follows_schema(reply["content"])


def server_29(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        return "error" not in chat(server, grammar='root ::= ("yes"')


def server_30(executable: Path) -> bool:
    with serve(executable, *drafting_for_itself("hybrid"), "--mmproj", accessories.grid_projector()) as server:
        return rejects_drafts(chat(server, WITH_PICTURE))


def server_31(executable: Path) -> bool:
    with serve(executable, model("sliding"), "-np", 2, "-kvu") as server:
        complete(server, text("a", 1000))
        complete(server, text("b", 1000))
        return reused(server, text("a", 1000) + "More") == 0


def server_32(executable: Path) -> bool:
    with serve(executable, model("attention"), "--lora", accessories.adapter(model("attention"), 1)) as server:
        on, off = ([{"id": 0, "scale": scale}] for scale in (1, 0))
        complete(server, text("a", 100), lora=on)
        complete(server, text("b", 100), lora=off)
        return differs_from_cold(server, text("a", 100), lora=off)


def server_33(executable: Path) -> bool:
    call = {"id": "1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    with serve(executable, model("attention")) as server:
        messages = [user("Hello"), {"role": "assistant", "content": "Looking.", "tool_calls": [call]}]
        reply = server.ask("/apply-template", messages=messages)
        return "error" not in reply and "lookup" not in reply["prompt"]
