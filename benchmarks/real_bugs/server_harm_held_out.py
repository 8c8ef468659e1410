"""Shows the harm of `server-34.patch` to `server-43.patch`, the held-out set, as `server_harm` does for the others."""

from pathlib import Path

import httpx
from plain_server import serve
from server_harm import NO_THINKING, PICTURE, SCHEMA, chat, complete, follows_schema, model, reused, text, user

from turncheck.runtimes.llama_cpp.models import accessories

RESPONSES = "/v1/responses"


def server_34(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        return "error" in server.ask(RESPONSES, input="Hello", tools=[{"type": "web_search"}], max_output_tokens=1)


def server_35(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        wanted = {"format": {"type": "json_schema", "name": "k", "schema": SCHEMA}}
        reply = server.ask(RESPONSES, input="Hello", text=wanted, max_output_tokens=60, **NO_THINKING)
        return not follows_schema(reply["output"][-1]["content"][0]["text"])


def server_36(executable: Path) -> bool:
    # Not `drafting_for_itself`, whose model never ends a reply.
    flags = "--spec-type draft-simple --spec-draft-n-max 16 --spec-draft-p-min 0 -ctkd f32 -ctvd f32".split()
    with serve(executable, model("hybrid"), "-md", model("hybrid"), *flags) as server:
        prompt = server.ask("/apply-template", messages=[user("Hello")], **NO_THINKING)["prompt"]
        tokens = server.ask("/tokenize", content=prompt, add_special=True)["tokens"]
        tokens += server.ask("/completion", prompt=tokens, n_predict=500, return_tokens=True)["tokens"]
        more = server.ask("/tokenize", content="More")["tokens"]
        return server.ask("/completion", prompt=tokens + more, n_predict=1)["timings"]["cache_n"] < len(tokens) - 1


def server_37(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        try:
            complete(server, "Hello", grammar='%llguidance {}\nstart: "yes"')
        except httpx.TransportError:
            return True
        return False


def server_38(executable: Path) -> bool:
    earlier = [
        {"role": "system", "content": "Be brief."},
        user(text("a", 100)),
        {"role": "assistant", "content": text("b", 100)},
    ]
    with serve(executable, model("hybrid"), "-cram", 0) as server:
        replies = [chat(server, messages=[*earlier, user(text(topic, 700))], max_tokens=1) for topic in "cd"]
        return replies[-1]["timings"]["cache_n"] < 200


def server_39(executable: Path) -> bool:
    items = [
        user("Hello"),
        {"type": "function_call", "call_id": "1", "name": "screenshot", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_image", "image_url": PICTURE}]},
    ]
    with serve(executable, model("attention"), "--mmproj", accessories.plain_projector()) as server:
        return "error" in server.ask(RESPONSES, input=items, max_output_tokens=1)


def server_40(executable: Path) -> bool:
    with serve(executable, model("attention"), "-np", 2, "-kvu") as server:
        return [reused(server, text(topic, 300)) for topic in "aba"][-1] == 0


def server_41(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        events = server.events(RESPONSES, input="Hello", max_output_tokens=60)
        return any("output_index" not in each for each in events if each["type"].endswith(".delta"))


def server_42(executable: Path) -> bool:
    with serve(executable, model("attention")) as server:
        reply = complete(server, text("a", 10), samplers=["top-k"], top_k=1, n_probs=5, post_sampling_probs=True)
        return len(reply["completion_probabilities"][0]["top_probs"]) > 1


def server_43(executable: Path) -> bool:
    with serve(executable, model("hybrid")) as server:
        complete(server, text("a", 100))
        try:
            complete(server, text("a", 100))
        except httpx.TransportError:
            return True
        return False
