"""Prompts of many batches. They take most of a run's time, so that most are run only for a change that calls."""

from turncheck.history import History
from turncheck.runtimes.feature import Feature, answered

LONG_PROMPT = 8192  # tokens


class LongConversations(Feature):
    name = f"prompts of over {LONG_PROMPT:,} tokens"
    is_slow = True
    quick = ("long-tool-loop",)
    deep = (
        *("agent-session", "long-chat-reasoning-dropped", "long-chat-reasoning-preserved"),
        *("long-tool-loop-reasoning-preserved", "long-tool-loop@sliding", "long-tool-loop@recurrent"),
    )
    files = ("common/chat*", "common/jinja/*", "src/llama-batch*", "*/server/server-context*")

    def ran(self, history: History) -> bool:
        return any((turn.length or 0) > LONG_PROMPT for turn in answered(history))
