"""The shapes of a conversation that a bug's signature can name. One that the evidence does not show is absent.

A server logs from another thread, and a crash may take its last lines. What only those would show is `UNTOLD`.
"""

import json
from collections.abc import Callable
from itertools import pairwise

from turncheck.checks.evidence import Evidence
from turncheck.history import Event, EventKind, Turn
from turncheck.scenario.mutations import has_empty_choices

UNTOLD = object()


def _logged(evidence: Evidence, *kinds: EventKind) -> list[Event]:
    return [event for turn in evidence.so_far for event in turn.logged(*kinds)]


def _shifted(evidence: Evidence) -> object:
    turn, conditions = evidence.turn, evidence.conditions
    if evidence.cache_was_moved or not (turn.exit_status and conditions.shifts):
        return evidence.cache_was_moved
    length, most = next((each.tokens for each in turn.logged("prompt")), None), turn.request.body.get("max_tokens")
    had_room = length and isinstance(most, int) and 0 <= most < (conditions.context or 0) - length
    return False if had_room else UNTOLD


def _is_pinned(evidence: Evidence) -> bool:
    turn = evidence.turn
    return turn.from_log.chosen_by == "id" if turn.from_log else turn.request.pinned_slot is not None


def _got_an_empty_slot(evidence: Evidence) -> bool:
    turn = evidence.turn
    return turn.request.empties_the_slot or all(each.slot != turn.slot for each in evidence.earlier)


def _repeats(evidence: Evidence) -> bool:
    turn = evidence.turn
    return turn.length is not None and turn.length in (turn.prompt.shared, *(turn.prompt.common or ()))


def _takers(evidence: Evidence, share: float) -> list[Turn]:
    """The requests since the one that this continues, which began with at least that share of its prompt."""
    if not (number := evidence.turn.prompt.held_elsewhere):
        return []
    holder, *later = evidence.earlier[number - 1 :]
    return [each for each in later if (each.common_with(holder) or 0) >= share * (holder.length or 0)]


def _came_from_ram(turn: Turn) -> bool:
    return any(each.from_ram for each in turn.logged("swapped"))


def _was_left_in_ram(evidence: Evidence) -> bool:
    """The conversation went to the RAM cache, and no prompt has come back from there since."""
    number = evidence.turn.prompt.held_elsewhere
    since = evidence.so_far[number:] if number else []
    left = [each.tokens for each in evidence.earlier[number - 1].logged("finished")] if number else []
    is_stored = any(each.tokens in left for turn in since for each in turn.logged("stored"))
    return is_stored and not any(map(_came_from_ram, since))


def _drops_its_adapters(evidence: Evidence) -> bool:
    return any(was and not now for was, now in pairwise("lora" in each.request.body for each in evidence.so_far))


def _reuses_under_other_adapters(evidence: Evidence) -> bool:
    """What a slot file holds."""
    saved = None
    for previous, turn in pairwise(evidence.so_far):
        saved = previous.request.body.get("lora") if turn.request.slots_of("save") else saved
        if turn.request.slots_of("restore") and turn.counts.cached and turn.request.body.get("lora") != saved:
            return True
    return False


def _rewinds_a_window_from_ram(evidence: Evidence) -> bool:
    """A prompt that is longer than the window came back, and was not kept whole."""
    window = evidence.conditions.window
    return window is not None and any(
        event.from_ram and (event.keep or 1) < 1 and (turn.counts.cached or 0) > window * (event.keep or 1)
        for turn in evidence.so_far
        for event in turn.logged("swapped")
    )


def _tool_names_nest(evidence: Evidence) -> bool:
    names = [str(each.get("function", {}).get("name")) for each in evidence.turn.request.body.get("tools") or ()]
    return any(longer.startswith(name) for name, longer in pairwise(sorted(set(names))))


def _ends_an_item_without_text(evidence: Evidence) -> bool:
    streams = (each.content for each in evidence.turn.route_answers if isinstance(each.content, list))
    kinds = ({event.get("type") for event in stream if isinstance(event, dict)} for stream in streams)
    return any("response.output_text.done" in each and "response.output_text.delta" not in each for each in kinds)


TRAITS: dict[str, Callable[[Evidence], object]] = {
    # Of the server and its model.
    "window": lambda it: it.conditions.window or any(each.spans for each in _logged(it, "created")),
    "checkpoints": lambda it: it.conditions.needs_checkpoints or _logged(it, "created", "restored", "reprocess"),
    "ram-cache": lambda it: it.conditions.ram_cache or _logged(it, "stored", "saved"),
    # Of the conversation up to the failing request.
    "back-from-ram": lambda it: any(map(_came_from_ram, it.so_far)),
    "slot-restored": lambda it: it.follows_slot_restore,
    "checkpoint-restored": lambda it: _logged(it, "restored"),
    "shifted": _shifted,
    "earlier-choices": lambda it: any(each.request.choices > 1 for each in it.earlier),
    "adapters-dropped": _drops_its_adapters,
    "restored-under-other-adapters": _reuses_under_other_adapters,
    "window-rewound-from-ram": _rewinds_a_window_from_ram,
    "taken-in-slot": lambda it: any(not each.logged("stored") for each in _takers(it, 1 / 2)),
    "taken-from-ram": lambda it: any(map(_came_from_ram, _takers(it, 1 / 4))),
    "left-in-ram": _was_left_in_ram,
    # Of the failing request.
    "has-nul": lambda it: "\\u0000" in json.dumps(it.turn.request.body),
    "from-a-log": lambda it: it.turn.from_log,  # which may not show what other traits ask
    "pinned": _is_pinned,
    "empty-slot": _got_an_empty_slot,
    "choices": lambda it: it.turn.request.choices > 1 or any(each.variant == "choice" for each in it.turn.events or ()),
    "restores": lambda it: it.turn.logged("restored"),
    "messages-api": lambda it: it.turn.request.api == "messages",
    "item-never-added": _ends_an_item_without_text,
    "empty-choices": lambda it: any(
        has_empty_choices(asked.body) and answer.status is None
        for asked, answer in zip(it.turn.request.follow_ups, it.turn.route_answers, strict=False)
    ),
    "repeats": _repeats,
    "appends": lambda it: it.earlier and it.turn.continues(it.earlier[-1]),
    "loses-a-batch": lambda it: abs((it.turn.wasted or 0) - (it.conditions.batch or 512)) <= 16,
    "mostly-new": lambda it: (it.turn.prompt.shared or 0) * 10 <= (it.turn.length or 0),
    "discards": lambda it: "n_discard" in it.turn.request.body,
    "split-character": lambda it: (script := it.turn.request.script) and not script.text[:1].isascii(),
    "empty-reply": lambda it: (said := it.turn.request.script) and not (said.content or said.reasoning or said.calls),
    "tool-names-nest": _tool_names_nest,
    "reasoning-ends-in-newline": lambda it: any(
        each.response and each.response.reasoning.endswith("\n") for each in it.earlier[-1:]
    ),
    "failed-restore": lambda it: it.turn.logged("restore-failed"),
    "one-prompt-in-ram": lambda it: any(each.prompts == 1 for each in it.turn.logged("saved")),
    "checkpoint-one-longer": lambda it: any(
        each.tokens == (it.turn.length or 0) + 1 for each in it.turn.logged("restored")
    ),
}
