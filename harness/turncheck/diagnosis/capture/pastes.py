"""Finds what a report's text holds: curl commands, request bodies and a server's command line. Nothing is run."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from turncheck.errors import BadInput
from turncheck.runtimes import setups
from turncheck.system import loaders

_QUOTED = r"""\$'(?:[^'\\]|\\.)*+'|'[^']*+'|"(?:[^"\\]|\\.)*+\""""
_PART = re.compile(rf"""{_QUOTED}|\\.|[^\s'"\\|;&<>()`]+?(?=\$'|[\s'"\\|;&<>()`]|\Z)""", re.S)
_SPACE = re.compile(r"(?:[ \t]|[\\^`][ \t]*\n)*+")  # as sh, cmd or PowerShell continue a line
_START = re.compile(
    r"(?P<curl>(?<![\w./-])curl(?:\.exe)?(?=[ \t]+(?:[-\\^`\"'$]|\S*[/:])))"
    r"|^[ \t$%]*(?:export[ \t]+)?(?P<variable>[A-Za-z_]\w*)=(?=\S)"
    r"|^[ \t$%]*(?P<echo>echo)(?: -[en]+)?[ \t]+(?=\$?['\"])"
    r"|^[ \t$%]*cat[ \t]+(?P<cat>(?=.*<<).*)"
    r"|^[ \t$%]*sleep[ \t]+(?P<sleep>\d{1,9}(?:\.\d+)?)[ \t]*(?:#.*)?$"
    r"|^[ \t$%]*(?P<loop>for|while)\b.*\bdo\b"
    r"|^[ \t]*(?P<json>(?=\{\s*[\"“]|\[\s*\{))"
    rf"|(?P<server>{setups.COMMAND.pattern})",
    re.M,
)
_HEREDOC = re.compile(r"""[^\n]*?<<-?[ \t]*(['"]?)(\w+)\1[^\n]*\n(.*?)\n[ \t]*\2[ \t]*$""", re.S | re.M)
_VARIABLE = re.compile(r"\\([$`\"\\\n])|\$(\w+)|\$\{(\w+)(?::-([^}]*))?\}|(\$\()")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.S)
_DATA = re.compile(r"(?:--data(?:-raw|-binary|-ascii)?|--json)(?:=|$)|-[sSLNiv]*d")
_URL = re.compile(r"(?:https?://|\$|localhost|[\d.]+:)\S*")
_BODY_KEYS = re.compile(r'["“](?:messages|input|prompt)["”]\s*:')
_PIPED = re.compile(r"""[\s\\]*(?:\||> *["']?([^\s"']+))""")
_MOST_COMMANDS = 10_000
_MOST_CHARACTERS = 8 << 20  # of one word, since variables can double each other


class Sent(NamedTuple):
    url: str | None  # None: a body by itself
    data: Any


class Found(NamedTuple):
    line: int
    sent: Sent | None = None
    command: str | None = None  # that starts a server
    wait: float = 0
    unreadable: str | None = None  # why a request is lost
    remark: str | None = None  # what is left out of one


def read(text: str) -> Iterator[Found]:
    text = re.sub(r"(?m)^(?:> ?)+", "", re.sub(r"\r\n?", "\n", text).replace("\xa0", " "))
    if '^"' in text:  # a browser's "Copy as cURL (cmd)"
        text = re.sub(r"\^([^\n])", r"\1", text)
    return _Reader(text).found()


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at, self._line, self._counted = text, 0, 1, 0
        self._variables: dict[str, str] = {}
        self._files: dict[str, str] = {}  # that the text itself writes; it may not name one of the user's
        self._unknown: set[str] = set()  # what only a shell could have filled in, in the last words
        self._unknown_in_pipe: set[str] = set()

    def found(self) -> Iterator[Found]:
        for count in itertools.count():
            if not (start := _START.search(self._text, self._at)):
                return
            if count == _MOST_COMMANDS:
                raise BadInput(f"more commands and bodies than a report's limit of {_MOST_COMMANDS:,}; use JSON Lines")
            self._line += self._text.count("\n", self._counted, start.start())
            self._counted, self._at = start.start(), start.end()
            try:
                yield from self._take(start)
            except BadInput as error:
                yield Found(self._line, unreadable=str(error))
            self._at = max(self._at, start.start() + 1)

    def _take(self, start: re.Match[str]) -> Iterator[Found]:
        if start["curl"]:
            yield from self._curl()
        elif start["variable"]:
            if (value := self._word()) is not None:
                self._variables[start["variable"]] = value + "".join(self._unknown & {"$(...)"})
        elif start["cat"]:
            named, self._at = re.search(r"""(?<!<)> *["']?([^\s"'<]+)""", start["cat"]), start.start()
            if named and (content := self._heredoc()) is not None:
                self._files[named[1]] = content
        elif start["echo"]:
            text = self._word()
            if text and (target := _PIPED.match(self._text, self._at)):
                self._files[target[1] or "-"], self._unknown_in_pipe = text, self._unknown
        elif start["sleep"]:
            yield Found(self._line, wait=float(start["sleep"]))
        elif start["loop"]:
            yield Found(self._line, remark="a loop, whose requests are taken once")
        elif start["server"]:
            yield Found(self._line, command=self._command(start.start()))
        else:
            yield from self._json()

    def _json(self) -> Iterator[Found]:
        try:
            value, self._at = json.JSONDecoder().raw_decode(self._text, self._at)
        except (ValueError, RecursionError) as error:
            end = getattr(error, "pos", self._at)
            is_a_body, self._at = _BODY_KEYS.search(self._text, self._at, end + 200), max(end, self._at + 1)
            if is_a_body:
                raise _not_json(self._text, error) from None
            return
        yield from (Found(self._line, Sent(None, each)) for each in (value if isinstance(value, list) else [value]))

    def _command(self, at: int) -> str:
        """With the lines that it goes on over, and the variables that were set before."""
        text = self._text
        start = text.rfind("\n", 0, at) + 1
        while start and text[max(0, start - 8) : start - 1].rstrip().endswith("\\"):
            start = text.rfind("\n", 0, start - 1) + 1
        rest = re.compile(r"(?:[\\^`][ \t]*\n|\n(?=[ \t]*--?[a-z]\S*[ \t\n])|[^\n`])*+").match(text, at)
        assert rest
        self._at = rest.end()
        line = re.sub(r"\s(?:#|\d?>|\||&).*", "", text[start:at].rpartition("`")[2] + rest[0])
        known = [f"{name}={json.dumps(value)}" for name, value in self._variables.items() if name.startswith("LLAMA_")]
        return " ".join([*known, self._expanded(line, escapes="")])

    def _curl(self) -> Iterator[Found]:
        url, data, unknown, wants_data, start = None, None, set[str](), False, self._at
        while (word := self._word(after_space=True)) is not None:
            flag = None if wants_data else _DATA.match(word)
            if wants_data or (flag and word[flag.end() :]):
                data, unknown = word[flag.end() :] if flag else word, self._unknown
            elif url is None and not flag and "/" in word and (_URL.fullmatch(word) or "/v1/" in word):
                url = word
            wants_data = bool(flag and not word[flag.end() :])
        if wants_data:
            raise BadInput("its body is missing, or a quote around it is not closed")
        if data == "@-":
            piped = self._files.pop("-", None)
            data, unknown = (piped, self._unknown_in_pipe) if piped else (self._heredoc(), self._unknown)
            if data is None:
                raise BadInput("its body comes from another program, which takes a shell to run")
        if data is None:
            self._at = start  # an apostrophe in a sentence about curl may have opened a quote
        if data and data.startswith("@") and (data := self._files.get(data[1:])) is None:
            raise BadInput("its body is in a file, which a report may not name; give that file to `import` too")
        if url is None and data is None:
            return
        try:
            value = json.loads(data, strict=False) if data else None
        except (ValueError, RecursionError) as error:
            if unknown:
                raise BadInput(f"its body takes a shell to make, for {', '.join(sorted(unknown))}") from None
            raise _not_json(data or "", error) from None
        yield Found(self._line, Sent(url, value))
        if unknown:
            yield Found(self._line, remark=f"the text of {', '.join(sorted(unknown))}, which takes a shell")

    def _word(self, *, after_space: bool = False) -> str | None:
        if after_space and (space := _SPACE.match(self._text, self._at)):
            self._at = space.end()
        parts, self._unknown = [], set()
        while part := _PART.match(self._text, self._at):
            self._at, text = part.end(), part[0]
            if text.startswith("$'"):
                parts.append(_ESCAPE.sub(_unescaped, text[2:-1]))
            elif text[0] in "'\\":
                parts.append(text[1:-1] if text[0] == "'" else text[1].strip("\n"))
            else:
                parts.append(self._expanded(text[1:-1] if text[0] == '"' else text))
        if self._text.startswith("(", self._at) and parts and parts[-1].endswith("$"):
            self._unknown.add("$(...)")
        return "".join(parts) if parts else None

    def _heredoc(self) -> str | None:
        if not (found := _HEREDOC.match(self._text, self._at)):
            return None
        self._at, self._unknown = found.end(), set()
        return found[3] if found[1] else self._expanded(found[3], escapes="$`\\")

    def _expanded(self, text: str, escapes: str = '$`"\\\n') -> str:
        size = len(text)

        def value(found: re.Match[str]) -> str:
            nonlocal size
            if found[1]:
                return found[1].strip("\n") if found[1] in escapes else found[0]
            known = self._variables.get(found[2] or found[3], found[4])
            if known is None or "$(...)" in known:
                self._unknown.add("$(...)" if found[5] else found[0])
                return found[0]
            if (size := size + len(known)) > _MOST_CHARACTERS:
                raise BadInput(f"its variables pass the limit of {_MOST_CHARACTERS >> 20} MiB")
            return known

        return _VARIABLE.sub(value, text)


def _unescaped(found: re.Match[str]) -> str:
    code = found[1]
    return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)


def _not_json(text: str, error: Exception) -> BadInput:
    place = getattr(error, "pos", 0)
    return BadInput(f"not valid JSON: {getattr(error, 'msg', error)}{loaders.typing_hint(text[place : place + 3])}")
