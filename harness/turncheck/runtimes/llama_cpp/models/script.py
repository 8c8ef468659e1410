"""What a generated GGUF model says. Its last token picks the kind of the next one; its state picks which."""

import itertools
import string
from collections.abc import Sequence

from turncheck.runtimes.llama_cpp.models.vocabulary import BLANK_LINE, NEWLINE, byte_tokens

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
