"""Chat templates written for these tests, each with one habit."""

_TOOLS = "{% if tools %}<|sys|>{{ tools | tojson }}<|done|>{% endif %}"
_CALLS = (
    '{% for call in message.tool_calls or [] %}<call>{"name": "{{ call.function.name }}", '
    '"arguments": {{ call.function.arguments | tojson }}}</call>{% endfor %}'
)


def template(head="", thought="", content="{{ message.content }}", messages="messages"):
    return (
        f"{head}{_TOOLS}{{% for message in {messages} %}}<|{{{{ message.role }}}}|>{thought}{content}{_CALLS}<|done|>"
        "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )


APPENDS = template()
COUNTS_MESSAGES = template(head="{{ messages | length }} messages follow.")
FORGETS_OLD_TURNS = template(messages="messages[-15:]")
TELLS_TIME = template(head="It is {{ strftime_now('%H:%M:%S') }}.")
LEAVES_OUT_MESSAGES = template(content="")
DROPS_THOUGHTS = template(
    head="{% set found = namespace(user=0) %}{% for each in messages %}"
    "{% if each.role == 'user' %}{% set found.user = loop.index0 %}{% endif %}{% endfor %}",
    thought="{% if message.reasoning_content and (loop.index0 > found.user or memory == 'whole') %}"
    "<think>{{ message.reasoning_content }}</think>{% endif %}",
)
BROKEN = "{% for message in messages %}{{ message.content "
