"""Lines that tell of a crash, a lack of memory or a driver's fault, and whose they are."""

import re
from collections.abc import Collection
from dataclasses import replace

from turncheck.history.causes import Cause
from turncheck.history.events import Fault
from turncheck.system.printable import shortened

_MOST_LINES = 4
_KILLED_FOR_MEMORY = (
    r"[Oo]ut of memory: Kill|oom-kill(?!er)|OOMKilled|killed by the OOM killer|Killed process \d|oom_reaper: reaped"
    r"|[Kk]illed \S+ due to memory|sending SIG\w+ to process \d+ .*badness"
)
_NO_MEMORY = (
    r"(?:failed|error): out of memory|std::bad_alloc|ErrorOutOf(?:Device|Host)Memory|OUT_OF_(?:DEVICE|HOST)_MEMORY"
    r"|ErrorOutOfMemory|failed to allocate \w+ buffer|failed to allocate memory for prompt cache"
)
_DRIVER = (
    r"\[XRT\] ERROR|xrt_core::\w*error|DRM_IOCTL_AMDXDNA\w+ IOCTL failed|ERT_CMD_STATE_(?:TIMEOUT|ERROR|ABORT)"
    r"|(?:CUDA|ROCm|HIP|SYCL|MUSA|CANN) error: |vk::DeviceLostError|ErrorDeviceLost|UR_RESULT_ERROR_"
    r"|command buffer \d+ failed with status|Memory access fault by GPU|HW Exception by GPU"
    r"|radv(?:/amdgpu)?: (?:The CS has been (?:cancelled|rejected)|GPU hang)"
)
_SIGNAL = (
    r"Segmentation fault|Aborted|Abort trap|Bus error|Illegal instruction|Floating point exception|Trace/BPT trap"
    r"|segmentation fault|bus error|illegal hardware instruction|IOT instruction|abort(?=  )"
)
_EXIT = r"(?:[Ee]xit(?:ed)?(?: with)? (?:code|status):?|Exited) \(?"
_CRASH = (
    r"GGML_ASSERT\(|GGML_ASSERT: |\.(?:c|cpp|cu|cuh|h|m):\d+: (?!warning|note|error)|terminate called"
    r"|terminating due to uncaught|Assertion .{1,300} failed|core dumped|dumped core|code=dumped|result 'core-dump'"
    r"|code=killed, status=(?:4|6|7|8|11)/|segfault at |general protection fault|SIG(?:SEGV|ABRT|BUS|ILL)\b"
    rf"|{_EXIT}(?:13[2459]|-107374\d\d\d\d|32212\d\d\d\d\d|0x[cC]0000\w\w\w)\b|signal: (?:aborted|segmentation fault)"
    r"|(?:free|malloc|realloc)\(\): |double free|corrupted (?:size|double-linked)"
    rf"|stack smashing detected|(?:{_SIGNAL})(?=:? ?\d*$| +\(core|  | \S*/| \$| \"\$)"
)
_KILLED = (
    r"Killed(?=(?:: 9)? *$|  | \S*/| \"?\$)|killed(?=  )|code=killed, status=9/|signal: killed|signal SIGKILL"
    rf"|{_EXIT}137\b"
)
# Programs that start a server and watch it: llama-swap, llama.cpp's router, Ollama and LM Studio.
_SUPERVISOR = re.compile(
    r"<[^<>]+> (?:cmd\.Wait\(\) returned error|ExitError >>|process exited)|instance name=\S+ exited"
    r"|(?:llama|model) runner (?:process )?(?:has )?(?:terminated|unexpectedly stopped)"
    r"|llama-server process has terminated|[Tt]he model has crashed"
)
_ENDED = (
    r"(?:returned error:|ExitError >>|terminated:?\"?(?: error=\")?) ?"
    r"(?:exit status [1-9]|signal: (?:bus|ill|trace|float))"
    r"|instance name=\S+ exited with status -?[1-9]|process exited but not StateStopping"
    r"|runner has unexpectedly stopped|[Tt]he model has crashed"
)
# What a client or a proxy sees of a server that is gone. It may also have been stopped, or be too slow.
_LOST = (
    r'"POST \S*/(?:completions?|messages|responses|chat)\b\S* HTTP/[\d.]+" 502\b|http: proxy error: (?:EOF|dial|read)'
    r"|curl: \((?:52|56|18)\)|Remote end closed connection without response|Server disconnected without sending"
)
# By how much each says: the cause, whether the process is dead, and whether the cause is certain.
_KINDS = [
    (re.compile(_KILLED_FOR_MEMORY), Cause.OUT_OF_MEMORY, True, True),
    (re.compile(_NO_MEMORY), Cause.OUT_OF_MEMORY, False, True),
    (re.compile(_DRIVER), Cause.DRIVER_ERROR, False, True),
    (re.compile(_CRASH), Cause.CRASH, True, True),
    (re.compile(_KILLED), Cause.OUT_OF_MEMORY, True, False),
    (re.compile(_ENDED), Cause.CRASH, True, True),
    (re.compile(_LOST), Cause.CRASH, False, False),
]
# Every pattern above has one of these. They are much cheaper to look for.
_WORDS = (
    *"ill emory MEMORY oom_ badness alloc XRT xrt_ IOCTL ERT_ error Error UR_ GPU GGML_ terminat ssert dump".split(),
    *"fault SIG xit signal free corrupted smashing bort instruction exception trap failed .c .h: .m:".split(),
    *("stopped", "crashed", '"POST', "curl: (", "Remote end", "disconnected", "radv"),
)
_SOURCE = re.compile(
    r"(?:.* \[(?P<port>\d{5})\] "  # llama.cpp's router, inside another prefix
    r"|(?:.*[ \"])?(?P<process>[\w.@-]{1,64}\[\d{1,9}\]):"  # journald and syslog
    r"|[> ]*(?P<service>[A-Za-z][\w.-]{0,63}) +\| "  # docker compose
    r"|[> ]*\[(?P<pod>pod/[^\]]{1,200})\]"
    r"|[> ]*\[(?P<first_port>[ \d]\d{4})\] )"
)
# Where the kernel, systemd, a shell or a container engine says whose end it reports.
_SUBJECT = re.compile(
    r"[Pp]rocess (?P<pid>\d+) (?:uid \d+ )?[(\"](?P<named>[^)\"]+)[)\"]"
    r"|task=(?P<task>[^,]+),pid=(?P<task_pid>\d+)"
    r"|(?P<traced>[\w.-]+)\[(?P<traced_pid>\d+)\]:? (?:segfault|general protection|trap)"
    r"|(?P<unit>[\w.@-]+)\.(?:service|scope)\b(?!\[)"
    r"|(?P<container>[\w.-]+) exited with code"
    rf"|(?:(?P<shell_pid>\d+) )?(?:{_SIGNAL}|[Kk]illed)(?:: \d+)?"
    r"(?: +\(core dumped\) +| {2,}| (?=\S*/|\"?\$))(?P<command>[^\s(].*)"
)
_MAY_START_A_SERVER = re.compile(r'"?\$|\S*(?:\bserver|\.sh)(?: |$)|[A-Z_]+=')  # a shell's command
_WORD = re.compile(r"[A-Za-z][\w.-]*[A-Za-z]")
_IN_ANY_PREFIX = re.compile(
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun|[ap]m|t\d.*"
    r"|info?|warn(?:ing)?|error|debug|trace|std(?:out|err)|slot|srv|que",
    re.I,
)


def source_in(prefix: str) -> tuple[int, int]:
    """Where a prefix names the process, container or port that wrote the line."""
    found = _SOURCE.match(prefix[:400])
    return found.span(found.lastgroup) if found and found.lastgroup else (0, 0)


def start_in(line: str) -> int | None:
    """Where a fault's words may start. The digits, which `fault_in` goes by too, play no part here."""
    line = line[:1000]
    if not any(word in line for word in _WORDS):
        return None
    found = [each for pattern, *_ in _KINDS if (each := pattern.search(line))]
    if found:
        return min(each.start() for each in found)
    exits = re.search(f'{_EXIT}|code=killed|"POST .* HTTP/\\S+" \\d|curl: \\(', line)
    return exits.start() if exits else None


def fault_in(line: str) -> Fault | None:
    kinds = [(cause, fatal, certain) for pattern, cause, fatal, certain in _KINDS if pattern.search(line[:1000])]
    if not kinds:
        return None
    (cause, _, is_certain), quoted = kinds[0], shortened(line.strip())
    return Fault(cause, [quoted], any(fatal for _, fatal, _ in kinds), is_certain, quoted)


def suspected(line: str) -> Fault:
    quoted = shortened(line.strip())
    return Fault(Cause.CRASH, [quoted], is_fatal=False, is_certain=False, telling_line=quoted)


def names_a_server(line: str) -> bool:
    """Whether it comes from a program that watches only servers."""
    return bool(_SUPERVISOR.search(line[:1000]))


def joined(first: Fault | None, second: Fault) -> Fault:
    """One end is told in several lines, of which the one that names a cause counts."""
    if first is None:
        return second
    telling = max(
        first,
        second,
        key=lambda each: (
            not each.is_suspected,
            each.is_certain,
            each.cause == Cause.OUT_OF_MEMORY,
            each.cause == Cause.DRIVER_ERROR,
        ),
    )
    lines = list(dict.fromkeys([*[*first.lines, *second.lines][:_MOST_LINES], telling.telling_line]))
    return replace(telling, lines=lines, is_fatal=first.is_fatal or second.is_fatal)


class Witness:
    """Tells the server's faults from those of other processes in the same log."""

    def __init__(self, names: re.Pattern[str]) -> None:
        self._names = names
        self._prefixes: set[frozenset[str]] = set()  # the words before the server's own lines

    def saw_server(self, prefix: str) -> None:
        if len(self._prefixes) < 64:
            self._prefixes.add(frozenset(each for each in _WORD.findall(prefix) if not _IN_ANY_PREFIX.fullmatch(each)))

    def server_of(self, line: str, servers: Collection[str]) -> str | None:
        """Which of `servers` the fault is of: "" for any, None for none."""
        line = line[:1000]
        source = line[slice(*source_in(line))]
        if names_a_server(line) or re.search(_LOST, line):
            return source if source in servers else ""
        if subject := _SUBJECT.search(line):
            return self._named(subject, source, servers)
        if source and source in servers:
            return source
        if source and any(servers):  # another process: a server too only by its name, or as the router's child
            return source if source.strip().isdigit() or self._names.search(source) else None
        if self._names.search(line):
            return ""
        if source or "kernel:" in line:
            return None
        words = set(_WORD.findall(line))
        # A line with no prefix at all comes from the shell that ran the server.
        return "" if start_in(line.strip()) == 0 or any(each <= words for each in self._prefixes) else None

    def _named(self, subject: re.Match[str], source: str, servers: Collection[str]) -> str | None:
        pid = subject["pid"] or subject["task_pid"] or subject["traced_pid"] or subject["shell_pid"]
        name = next(filter(None, map(subject.group, ("named", "task", "traced", "unit", "container", "command"))))
        for server in servers:
            if server and (server.endswith(f"[{pid}]") or (not pid and server.partition("[")[0] == name)):
                return server
        if self._names.search(name):
            return ""
        is_beside_the_server = source in servers or not source
        return source if is_beside_the_server and subject["command"] and _MAY_START_A_SERVER.match(name) else None
