"""The lines of FLM's log, which also echoes requests and the model's own words."""

import re

from turncheck.history import Event
from turncheck.runtimes.log_patterns import LogPattern, Table, compiled
from turncheck.system.printable import shortened, without_colours

FULL_TAG_ADVICE = "send the full model tag ({model}:SIZE); with the short one FLM reloads the model on every request"
ROUTE_WITHOUT_LOCK = "/v1/completions"

# The words, the event, its fields, and the name.
TABLE = Table(
    (
        LogPattern(r"NPU Locked!", "started", name="locked"),
        LogPattern(r"NPU Lock Released!", "finished", name="released"),
        LogPattern(r"Incoming Request", name="incoming"),
        LogPattern(r"Target: ([\w/.-]+)", name="target"),
        LogPattern(r"Body:", name="body"),
        LogPattern(r"Loading model:", "cleared", name="cleared"),  # `Clearing context` leaves the checkpoint alive
        LogPattern(r"Use cached prompt", name="hit"),
        LogPattern(r"Prompt cache miss", "reprocess", name="miss"),
        LogPattern(r"No saved prefix matches(?:(?:,|: .*;) prefilling # tokens)?", "reprocess", name="afresh"),
        LogPattern(r"Prefix (?:slot \d+|cache): resuming at # of # tokens", "swapped", name="resumed"),
        LogPattern(r"Prefix (?:slot \d+|cache): resuming", "swapped"),
        LogPattern(r"Matched 0 out of", "unmatched"),
        LogPattern(r"Matched # out of #", name="matched"),
        LogPattern(r"Start prefill", name="prefill"),
        LogPattern(r"No valid checkpoint", "restore-failed", name="restore-failed"),  # engines go on differently
        LogPattern(
            r"Restoring checkpoint at context length #", "restored", lambda tokens: {"tokens": int(tokens)}, "restored"
        ),
        LogPattern(
            r"Prefill chunk #/# with # tokens", "prefilled", lambda *counts: {"tokens": int(counts[2])}, "chunk"
        ),
        LogPattern(
            r"(?:Max length reached|Prompt does not fit in the context window), stopping prefilling",
            "refused",
            name="refused",
        ),
        LogPattern(
            r"Creating checkpoint at context length #",
            "created",
            lambda tokens: {"tokens": int(tokens), "whole_context": True, "held": 1},
            "created",
        ),
        LogPattern(r"Request done: prompt # tokens(?: \(# cached\))? \(", name="done"),
        LogPattern(r"(?:Prompt inserted, )?[Ss]tart(?:ing)? generat", name="generating"),
        LogPattern(r"Model RAW Output", name="output"),
        LogPattern(r"(?:Prefill|Generation) Cancelled!", "cancelled", name="cancelled"),
        LogPattern(
            r"NPU busy|Dequeuing NPU|TCP connection (?:est|clos)|WebServer started|Clearing context", name="other"
        ),
        LogPattern(r"Checkpoint before generation"),  # it changes nothing
        LogPattern(r".*(?i:checkpoint)", "unread"),
    )
)
NAMED = Table(each for each in TABLE.patterns if each.name)
# In a file the tag may be garbled, as a Windows console does to an emoji.
ANY_TAG = compiled(rf"\[[^\]\[]{{1,16}}\] (?={'|'.join(each.words for each in NAMED.patterns)})")
ROLE = re.compile(r'\\?"role\\?": \\?"\w+\W*$')  # in a request that is echoed
MODEL = re.compile(r'\\?"model\\?": \\?"([\w.:-]+)\W*$')  # likewise
NAMES = re.compile(r"\bflm\b|\bFLM\b|(?i:fastflow)|XRT|xrt_|AMDXDNA|ERT_CMD|lemonade")
OPENING = re.compile(r"\[(?:FLM|LOG|TCP|XRT|WARNING|[^\]\[\w]{1,8} )\]")

_TAG = re.compile(r"\[[^\]\[]{1,12}\] +")
_OWN_TAG = "[FLM]"
_ENGINE_COLOUR = f"\x1b[31m{_OWN_TAG}"
_NO_PATTERN = LogPattern("")


class Reader:
    """For a live run."""

    def __init__(self) -> None:
        self._prefilled = False
        self._model_speaks = False
        self._without_lock = False

    def read(self, line: str) -> Event | str | None:
        # The engine's lines are red, and another thread's output may stand before them.
        by_engine = _ENGINE_COLOUR in line
        plain = without_colours(line[line.find(_ENGINE_COLOUR) :] if by_engine else line).rstrip()
        if not (tag := _TAG.match(plain)):
            return None
        pattern, match = TABLE.match(plain, tag.end()) or (_NO_PATTERN, None)
        values = match.groups("") if match else ()
        # This route takes no lock, so its lines run from its own request to the next.
        if pattern.name == "target" and values == (ROUTE_WITHOUT_LOCK,) and not self._model_speaks:
            pattern, self._without_lock = pattern._replace(event="started"), True
        elif pattern.name == "incoming" and self._without_lock:
            pattern, self._without_lock = pattern._replace(event="finished"), False
        if self._model_speaks and not by_engine and pattern.event not in ("started", "finished", "cancelled"):
            return None
        self._follow_phase(pattern)
        is_own = plain.startswith(_OWN_TAG)
        if pattern.event and (is_own or pattern.event != "unread"):
            return pattern.event_of(shortened(plain), values)
        return plain if is_own else None

    def _follow_phase(self, pattern: LogPattern) -> None:
        if pattern.event in ("started", "finished"):
            self._prefilled = self._model_speaks = False
        elif pattern.name in ("prefill", "chunk", "created"):
            self._prefilled = True
        # Some routes log `Start generating` before their prefill.
        elif pattern.name == "output" or (pattern.name == "generating" and self._prefilled):
            self._model_speaks = True
