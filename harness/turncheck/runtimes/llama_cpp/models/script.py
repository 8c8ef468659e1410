"""A generated model's vocabulary, and what it writes with it.

There is one token for each byte, so that a length in characters is a length in tokens. The last token picks the kind of
the next one, and the model's state picks which.
"""

import itertools
import string
from collections.abc import Sequence
from pathlib import Path

CHAT_TEMPLATE = Path(__file__).with_name("chat_template.jinja")


def byte_tokens() -> list[str]:
    """Byte-level BPE spells each unprintable byte with a code point from 256 up."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


NEWLINE = byte_tokens()[ord("\n")]
BLANK_LINE = NEWLINE * 2  # the one merge


TOOL = "lookup"
END = "<|im_end|>"
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", END]
_CALL = f'{{"name": "{TOOL}", "arguments": {{"q":"7"}}}}'
CALL = f"<tool_call>{_CALL}</tool_call>"
OPENINGS = {True: "<think>\n", False: "</think>\n\n"}  # how a prompt must end, by enable_thinking
TEXT_TOKENS = ["<think>", "</think>", "<tool_call>", _CALL, "</tool_call>"]
TOKENS = [*byte_tokens(), BLANK_LINE, *CONTROL_TOKENS, *TEXT_TOKENS]

_THOUGHTS, _WORDS = list(string.ascii_uppercase), list(string.ascii_lowercase)
# (after these, one of these). After anything else, the reply ends.
CHAIN = [
    ([NEWLINE], _THOUGHTS),
    (_THOUGHTS, ["</think>"]),
    (["</think>"], [BLANK_LINE]),
    ([BLANK_LINE], _WORDS),
    (_WORDS, ["."]),
    (["<tool_call>"], [_CALL]),
    ([_CALL], ["</tool_call>"]),
]
# A call can start where an answer can, but only a request with this bias makes it win.
RELUCTANT = (BLANK_LINE, "<tool_call>")
CALL_BIAS = {str(TOKENS.index("<tool_call>")): 40}
ENDLESS_BIAS = {str(TOKENS.index("a")): 100}  # a reply that lasts long enough to hang up on


def calls_while_thinking(generated: Sequence[int]) -> bool:
    """On a model whose signals are weak, `CALL_BIAS` can win before the reasoning has been closed."""
    blank_line, call = map(TOKENS.index, RELUCTANT)
    return any(now == call and last != blank_line for last, now in itertools.pairwise(generated))
