"""Images, which a projector turns into tokens that are cached by the image's hash."""

import base64
import random
import re
from collections.abc import Iterator

from pydantic import Field

from turncheck.apis.bodies import images_in
from turncheck.history import History, Request
from turncheck.runtimes.feature import (
    Feature,
    Json,
    Keys,
    Pick,
    ServerBuild,
    SharedConversation,
    Variant,
    Written,
    answered,
)
from turncheck.runtimes.llama_cpp.models.accessories import GRID_PROJECTOR, IMAGE_TOKENS
from turncheck.scenario import bodies
from turncheck.system.strict import Strict, Where

SIDE = 8  # pixels
# While a conversation is written, each image is one private-use character of its message.
_FIRST_MARK = 0xF0000
_MARK = re.compile(f"([{chr(_FIRST_MARK)}-{chr(_FIRST_MARK + bodies.LAST_IMAGE)}])")


class ServerKeys(Keys):
    image_grid: bool = Field(False, description="An image's tokens have rows and columns for positions, as Qwen's do.")


class StepKeys(Keys):
    image: bodies.Images = Field([], description="Ends the message with these made-up images. Each number is another.")


class Images(Feature):
    name = "images"
    proof = "an image that was processed"
    server_keys, step_keys = ServerKeys, StepKeys
    variants = (Variant(), Variant({"image_grid": True}, families=("hybrid",)))
    tunings = ("--mtmd-batch-max-tokens 8",)
    quick = ("images", "images@attention", "image-grid")
    deep = (
        *("images@sliding", "images@recurrent", "images-travel", "images-travel@hybrid"),
        *("image-grid-travels", "images-never-shift"),
    )
    files = ("tools/mtmd/*", "*/server/server-common*", "src/llama-kv-cache.*", "src/llama-kv-cells*")

    def is_asked(self, scenario: Written) -> bool:
        steps = list(map(vars, scenario.steps))
        in_messages = any(message.image for step in steps for message in step["messages"] or [])
        in_requests = any(
            images_in([body.get("messages"), body.get("input")]) for step in steps if (body := step["request"])
        )
        return super().is_asked(scenario) or in_messages or in_requests

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        for index, step in enumerate(scenario.steps):
            if StepKeys.of(step).image and vars(step)["user"] is None and vars(step)["tool"] is None:
                yield ("steps", index), "an `image` goes with a `user` or `tool` message"

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        if ServerKeys.of(scenario.server).image_grid:
            sizes = [build.flag("--image-min-tokens"), str(IMAGE_TOKENS), "--image-max-tokens", str(IMAGE_TOKENS)]
            return [build.flag("--mmproj"), build.generated(GRID_PROJECTOR), *sizes]
        return [build.flag("--mmproj"), build.generated("projector")]

    def user_text(self, text: str, step: Strict) -> str:
        return text + "".join(chr(_FIRST_MARK + number) for number in vars(step)["image"])

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        if "messages" in request.body:
            request.body["messages"] = [_with_images(each) for each in request.body["messages"]]

    def vary(self, scenario: Json, pick: Pick) -> None:
        for step in scenario["steps"]:
            if "user" in step:
                step["image"] = pick([1], [], [2], [1, 2])

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        shared.first["image"], shared.call["image"], shared.comeback["image"] = [1], [2], [2]

    def ran(self, history: History) -> bool:
        return any(turn.request.images for turn in answered(history))


def _with_images(message: Json) -> Json:
    text = message.get("content")
    if message["role"] not in ("user", "tool") or not isinstance(text, str) or not _MARK.search(text):
        return message
    parts = [
        _image(ord(part) - _FIRST_MARK) if _MARK.fullmatch(part) else {"type": "text", "text": part}
        for part in _MARK.split(text)
        if part
    ]
    return message | {"content": parts}


def _image(number: int) -> Json:
    """Coloured noise as a PPM file. Stored scenarios depend on these exact pixels."""
    draw = random.Random(f"image {number}").random
    file = f"P6 {SIDE} {SIDE} 255\n".encode() + bytes(int(draw() * 256) for _ in range(SIDE * SIDE * 3))
    url = f"data:image/x-portable-pixmap;base64,{base64.b64encode(file).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
