"""Finds sanitizers' reports in a server's log.

A server also logs what clients sent. So the sanitizers are told to end each frame of a stack with a random mark, which
no client knows, and only a report with that mark counts. A file of their own would not do: with GCC, UBSan ignores
`log_path` in a program that has ASan too.
"""

import functools
import itertools
import json
import mmap
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from turncheck.builds import sanitizers
from turncheck.history import History, Sanitizer, SanitizerReport, Turn
from turncheck.runtimes.target import Target
from turncheck.system.printable import shortened, without_colours

MARK = f" [turncheck {secrets.token_hex(8)}]"
MAX_REPORTS = 100  # of one turn
_MAX_FRAMES = 8  # quoted of each stack
_MAX_QUOTED = 50
_MAX_REPORT_BYTES = 1 << 17
_PATIENCE = 10.0  # seconds that looking up a stack's names may take

# Leaks are looked for when a server ends, after its last turn. A stand-in for a device may be loaded before ASan.
_DEFAULTS = {"ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0", "TSAN_OPTIONS": "", "UBSAN_OPTIONS": ""}
_OTHER_LOGS = ("cold.log", "control.log", "twin.log", "noise.log")
_WORDS = (b"runtime error:", b"Sanitizer:")
_NAMES: dict[str, Sanitizer] = {"Address": "address", "Thread": "thread", "UndefinedBehavior": "undefined"}
# Not at the line's start only: the server may be in the middle of a line of its own.
_HEADLINE = re.compile(rb": runtime error: |(?:==\d+==ERROR|WARNING): (?:Address|Thread|UndefinedBehavior)Sanitizer: ")
_NAMED = re.compile(r"(?:ERROR|WARNING): (Address|Thread|UndefinedBehavior)Sanitizer: (.+?)(?: on | \(|:| 0x|$)")
_FRAME = re.compile(r"#(\d+) 0x[0-9a-f]+ (?:in (.+?) )? ?(\([^()]*\)|/.*|\S+)$")
_TITLE = re.compile(
    r" *(?:Previous )?(?:atomic )?(?:read|write) of size \d|[\w ]{1,60} here:$|0x[0-9a-f]+ is located ", re.I
)
_LIBRARY_FUNCTION = re.compile(r"std::|__interceptor_|__asan_|operator (?:new|delete)")
_LIBRARY_FILE = re.compile(r"libsanitizer|compiler-rt|lib[atu]b?san|/usr/(?:include|lib)|sysdeps/|libc\.so|libstdc")


def options(users: Mapping[str, str]) -> dict[str, str]:
    """The environment for a server. The last value of an option wins, so a user's suppressions still hold."""
    needed = f"log_path=stderr:color=never:stack_trace_format='    #%n %p %F %L{MARK}'"
    env = {name: ":".join(filter(None, [own, users.get(name), needed])) for name, own in _DEFAULTS.items()}
    return env | {"UBSAN_OPTIONS": f"{env['UBSAN_OPTIONS']}:print_stacktrace=1"}


def sanitizers_of(target: Target, command: Sequence[str], running: Sequence[str] = ()) -> list[str]:
    """`running` is the server's own command line, which names the program where `command` is a script."""
    if target.kind == "image":
        return _of_program(command[0], target.value, None)
    programs = [each for each in map(Path, [command[0], *running[:1]]) if each.is_file()]
    return sorted({name for each in programs for name in _of_program(str(each), None, each.stat().st_mtime_ns)})


@functools.cache
def _of_program(executable: str, image: str | None, _modified: int | None) -> list[str]:
    return sanitizers.of_program(executable, image)


@dataclass
class Found:
    end: int  # of what was read
    reports: list[SanitizerReport] = field(default_factory=list)
    unmarked: list[str] = field(default_factory=list)  # lines that only look like a report's first
    may_go_on: bool = False  # the log ends inside a report


class Watcher:
    """Gives each report to the turn during which it came. The first turn gets those of the server's start."""

    def __init__(self, log: Path) -> None:
        self._log, self._offset = log, 0

    def after_turn(self, history: History) -> None:
        deadline = time.monotonic() + (_PATIENCE if history.conditions.sanitizers else 0)
        while (found := read(self._log, self._offset)).may_go_on and time.monotonic() < deadline:
            time.sleep(0.05)
        self._offset = found.end
        turn = _last_sent(history)
        turn.sanitizer_reports += found.reports
        if found.unmarked and not _sent_such_words(history):
            turn.unmarked_reports += found.unmarked

    def after_cold_runs(self, history: History) -> None:
        """The servers for comparisons are the same build, so what only they met counts too."""
        self.after_turn(history)
        known = {each.name for turn in history.turns for each in turn.sanitizer_reports}
        for name in _OTHER_LOGS:
            for report in read(self._log.with_name(name)).reports:
                if report.name not in known:
                    known.add(report.name)
                    report.quoted.insert(0, f"From a second server, in {name}:")
                    _last_sent(history).sanitizer_reports.append(report)


def _last_sent(history: History) -> Turn:
    return next(turn for turn in reversed(history.turns) if turn.response)


def _sent_such_words(history: History) -> bool:
    sent = json.dumps([turn.request.body for turn in history.turns]).encode()
    return any(words in sent for words in _WORDS)


def read(log: Path, offset: int = 0) -> Found:
    if not log.is_file() or log.stat().st_size <= offset:
        return Found(offset)
    with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = Found(len(data))
        if all(data.find(words, offset) < 0 for words in _WORDS):  # much faster than the pattern
            return found
        starts = list(dict.fromkeys(_line_start(data, match.start()) for match in _HEADLINE.finditer(data, offset)))
        for start, end in itertools.pairwise([*starts, len(data)]):
            text = data[start : min(end, start + _MAX_REPORT_BYTES)].decode(errors="replace")
            headline, *rest = without_colours(text).removesuffix("\n").split("\n")
            frames = [frame for line in rest if (frame := _frame(line))]
            if frames and frames[0][1] == "0":
                if len(found.reports) < MAX_REPORTS:
                    found.reports.append(_report(headline, rest, frames))
            elif len(found.unmarked) < MAX_REPORTS:
                found.unmarked.append(shortened(headline))
            found.may_go_on = len(frames) == len(rest)
    return found


def _frame(line: str) -> re.Match[str] | None:
    return _FRAME.search(line.removesuffix(MARK)) if line.endswith(MARK) else None


def _line_start(data: mmap.mmap, offset: int) -> int:
    earliest = max(0, offset - 1000)
    return data.rfind(b"\n", earliest, offset) + 1 or earliest


def _report(headline: str, lines: Sequence[str], frames: Sequence[re.Match[str]]) -> SanitizerReport:
    if named := _NAMED.search(headline):
        sanitizer, fault, file = _NAMES[named[1]], named[2], None
    else:
        file, _, message = headline.partition(": runtime error: ")
        sanitizer, fault = "undefined", _without_values(message)
    quoted = [shortened(each) for each in (headline, *_worth_quoting(lines))][:_MAX_QUOTED]
    return SanitizerReport(sanitizer=sanitizer, fault=shortened(fault), place=_place(frames, file), quoted=quoted)


def _without_values(message: str) -> str:
    """They differ from turn to turn, while the fault is the same."""
    return re.sub(r"(?<![\w'])-?(?:0x[0-9a-f]+|\d[\d.]*(?:e[+-]?\d+)?|nan|inf)\b", "N", message)


def _place(frames: Iterable[re.Match[str]], file: str | None) -> str:
    """The first frame of the server's own code. A stripped program has no names, but UBSan still gives the file."""
    frame = next(filter(_is_the_servers, frames), None)
    function = frame and frame[2] and re.sub(r"(?<!operator)\((?!anonymous).*", "", frame[2])
    where = frame[3] if frame and not (file and frame[3].startswith("(")) else file or "an unknown place"
    name = re.sub(r"[:+].*", "", PurePosixPath(where.strip("()")).name)
    return shortened(f"{function} ({name})" if function else name)


def _worth_quoting(lines: Sequence[str]) -> Iterator[str]:
    """Each stack's title and its first frames, less the libraries'. The server's own lines may stand between them."""
    shown = 0
    for line in lines:
        if frame := _frame(line):
            shown = 0 if frame[1] == "0" else shown
            if not shown or (shown < _MAX_FRAMES and _is_the_servers(frame)):
                shown += 1
                yield re.sub(r" 0x[0-9a-f]+ ", " ", f"  {frame[0]}", count=1)
        elif _TITLE.match(line):
            yield line.strip()


def _is_the_servers(frame: re.Match[str]) -> bool:
    return not (_LIBRARY_FILE.search(frame[3]) or _LIBRARY_FUNCTION.match(frame[2] or ""))
