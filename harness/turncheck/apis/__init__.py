"""The APIs that requests can be sent to. A new one is a module here, and a line in `APIS`."""

from typing import TYPE_CHECKING, Literal

from turncheck.apis import anthropic_messages, openai_responses
from turncheck.apis.base import Endpoint, Json

APIS = {
    "chat": Endpoint("/v1/chat/completions"),
    "messages": anthropic_messages.ENDPOINT,
    "responses": openai_responses.ENDPOINT,
    "completions": Endpoint("/v1/completions", takes_conversations=False),
    "ollama-chat": Endpoint("/api/chat", takes_conversations=False),
}
ROUTES = {name: each.route for name, each in APIS.items()}
CONVERSATION_APIS = tuple(name for name, each in APIS.items() if each.takes_conversations)
TRANSLATED = {name: each.translation for name, each in APIS.items() if each.translation}

if TYPE_CHECKING:
    Api = str
    ConversationApi = str
else:  # for files and flags to be checked against
    Api = Literal[tuple(APIS)]
    ConversationApi = Literal[CONVERSATION_APIS]

_TRANSLATED_KEYS = ("messages", "tools", "max_tokens", "stream_options", "n_probs", "seed")


# In a chat body that was made from a body of another API: that one's conversation, which is sent as it stands.
WRITTEN = "as_written"


def body_of(api: Api, chat: Json) -> Json:
    if api not in TRANSLATED:
        return chat
    passed_on = {key: value for key, value in chat.items() if key not in (*_TRANSLATED_KEYS, WRITTEN)}
    if WRITTEN in chat:
        return passed_on | dict(chat[WRITTEN]) | {TRANSLATED[api].limit: chat["max_tokens"]}
    return passed_on | {key: value for key, value in TRANSLATED[api].body(chat).items() if value}
