"""What a server with no tokenizer must have had in its cache."""

from collections.abc import Sequence

from turncheck.history import Turn


def add_shared(turns: Sequence[Turn]) -> None:
    """A lower bound from messages. A new user message may make a template rewrite all since the last one."""
    for index, turn in enumerate(turns):
        messages = turn.request.body.get("messages", [])
        for earlier in reversed(turns[:index]):
            if earlier.overlapped or not (earlier.answered and turn.request.continues(earlier.request)):
                break
            known = earlier.request.body["messages"]
            if known[-1]["role"] == "user" or all(each["role"] != "user" for each in messages[len(known) :]):
                turn.prompt.shared = earlier.length
                break
