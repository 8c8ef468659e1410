"""Keeps secrets out of all that is written or printed, since people post reports and run folders in public.

A secret is known by the name that it was given under, and is then masked wherever it turns up. In others' text,
such as a pasted log, it is known by the words before it or by its issuer's prefix.
"""

import base64
import bisect
import functools
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"

_SECRET_NAME = re.compile(
    r"(?:token|secrets?|passw(?:or)?d|passphrase|cred(?:ential)?s|credential|api_?keys?|authorization)(?:_|$)"
    r"|(?:^|_)(?:key|pass|pat|auth|hft)$|_pwd$"
)
_STEMS = ("token", "secret", "pass", "cred", "key", "auth", "pat", "hft", "pwd")  # each such name has one
_OTHER_NAME = re.compile(
    r"_(?:file|path|dir|url|uri|endpoint|id|name|type|count|limit|helper)$"
    r"|(?:^|_)(?:(?:bos|eos|eot|pad|sep)_token|(?:public|cache)_key)"
)
# Placeholders such as `none` and `lm-studio`, and numbers. To mask these everywhere would damage other text.
_ORDINARY = re.compile(r".{0,5}|[\d.]{1,11}|[A-Z]{1,10}|(?!sk-|hf_)[A-Z]?[a-z]{1,10}(?:[-_. ][a-z]{1,10})?", re.S)
_VALUE = r"""("[^"]*"|'[^']*'|[^\s"']+)"""
_GIVEN = re.compile(rf"(?<![\w-])(?=(?:(-[\w-]+)(?:=|\s+)|([\w.-]+)=|([\w-]+): +(?:Bearer |Basic )?){_VALUE})")
_ANY_FIELD = re.compile(r"(?i)(?:.*[_-])?(?:token|key|pass)")  # such names are common in source code and in responses
_PASSED_ON = re.compile(r"--[a-z-]+-args?(?:=|$)")  # such as --server-arg, whose value holds more flags
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# A user's name may be a mail address, and a password may hold a slash. A host's port is no password.
_USERINFO = re.compile(
    r"""(?:(?<=://)|(?<=:\\/\\/))([^/\\@\s:"']*(?:@[\w.-]+(?=:[^\s"'@]+@))?)"""
    r"""(?::(?!\d{1,5}[/\\?#,])([^/\s"']*|[^@\s"']{0,200}))?@"""
)
_KEY = r"[\w+/~@!%^*-][\w+/~@!%^*$.=-]*(?<!\.)"
_AFTER_A_NAME = r"""(?<![\w-])(?:(-[\w-]++) +|([\w-]++)(?:=|(?: provided)?\\?"?: )|Bearer )\\?["']?"""
_WITH_A_DIGIT = rf"(?=[\w+/~.:-]{{0,200}}\d)(?={_KEY})"
_QUOTE = r"""(?:\\?["'])?"""
_WORD_START = r"(?:\b|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"  # also after an escape in JSON or in a URL
# Each pattern is tried only on text that has one of its words, because servers log a great deal.
_RECOGNISED = [
    (
        ("--api-key", "--hf-token", "-hft"),
        rf"((?:--api-key|--hf-token|(?<![\w-])-hft)[= ]+[\"']?)(?!-)({_KEY}(?:,{_KEY})*)",
    ),
    (("bearer ", "authtoken "), rf"(?i)(\b(?:bearer|_authtoken) +){_WITH_A_DIGIT}({_KEY})"),
    (
        ("authorization", "-token", "-api"),
        rf"(?i)(authorization\W{{1,5}}(?:basic|bearer|token) +"
        rf"|(?:(?:private|job)-token|\bx-[\w-]{{1,40}}-api): *)({_KEY})",
    ),
    (("api key",), rf"(?i)(api keys?(?: provided)?{_QUOTE} ?[:=] ?{_QUOTE}){_WITH_A_DIGIT}({_KEY})"),
    (("cookie: ",), r"""(?i)(cookie: +)([\w.-]+=[^\n"'\\]+)"""),
    (("sig=", "signature="), rf"(?i)([?&](?:[\w-]{{1,40}}-)?sig(?:nature)?=)({_KEY})"),
    (("anaconda.",), r"(anaconda\.\w+/t/)([\w-]+)"),
    (("private key-",), r"(-BEGIN [A-Z ]*PRIVATE KEY-+(?:\s|\\n)+)((?:[A-Za-z0-9+/=]{4,}+(?:\s|\\n)*+)+)"),
    (
        ("hf_", "sk-", "sk_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "npm_", "pypi-ag", "xox"),
        rf"(){_WORD_START}((?:hf_|gsk_|npm_|gh[posu]_)[A-Za-z0-9]{{30,}}"
        r"|(?:sk-|github_pat_|glpat-|pypi-Ag|xox[abps]-)(?=[\w-]{0,200}[A-Z\d])[\w-]{20,})",
    ),
    (
        ("akia", "asia", "aiza", ".eyj"),
        rf"(){_WORD_START}(A[KS]IA[A-Z0-9]{{16}}\b|AIza[\w-]{{35,}}|(?<!-)eyJ[\w-]++\.eyJ[\w-]++\.[\w-]+)",
    ),
]
# In a shell's command or its trace, or in a printed list of its words.
_BETWEEN_WORDS = r"""(?:=|(?:\\?["'],?)?(?:[ \t]|\\ |\\\n)+)"""
_AFTER_A_FLAG = re.compile(rf"""(?<![\w-])(--[\w-]++){_BETWEEN_WORDS}{_QUOTE}(?![-/~])({_KEY})""")
_WORD = r"[\w+/~@!%^*-][\w+/~@!%^*$.-]*"
# Numbers and short words are passed over at once.
_GETS_A_VALUE = (
    rf"(?::[A-Z]{{4,8}}(?==))?{_QUOTE}(?P<sign> ?[:=] ?)(?=\$?{_QUOTE}"
    rf"""(?=[^\s"']{{6}})(?![-/~]|[\d.]*+(?![\w:+/-]))(?P<value>(?:{_WORD}:)?{_WORD}=*)(?<!\.))"""
)
# A variable, a CMake setting, a header, a URL's parameter, or a key of JSON or YAML.
_ASSIGNED = re.compile(rf"(?<![\w-])(?P<name>[\w-]++){_GETS_A_VALUE}")
# A pattern that starts with a literal is far quicker to look for.
_MAY_BE_ASSIGNED = {stem: re.compile(rf"{stem}(?:(?!{stem})[\w-])*+(?i:{_GETS_A_VALUE})") for stem in _STEMS}

_LONGEST_LINE = 1 << 20  # bytes that wait for the end of their line


def _password(after: str, user: str = "") -> str:
    """A password may be any word, and within quotes it may hold spaces. A variable's name is none."""
    value = r"""(?(quote)(?:(?!\\?(?P=quote)).)+|(?:"[^"\n]+"|'[^'\n]+'|[^\s"']+))"""
    return rf"""(?<![\w-])(?:{after})(?:\$?\\?(?P<quote>["']))?{user}(?!\$[{{(A-Z_]|--)(?P<password>{value})"""


# Neither a user's and a group's number, nor a URL. Within quotes it may hold spaces.
_USER = r"""(?!\d+:\d+\b)(?(quote)[\w.@\\/+${} -]{0,200}|(?:"[^"\n:]*"|'[^'\n:]*'|[\w.@\\/+${}-]{0,200})):(?!//)"""
_USER_FLAG = rf"(?:--(?:[a-z]+-)?(?:user|creds|auth|cert)|-[A-Za-z]{{0,6}}[uU]){_BETWEEN_WORDS}|-[uU]"
_MAY_BE_A_USER_FLAG = re.compile(r"-(?<![\w-]-)[a-z-]*?(?:u|cred|auth|cert)")
_AFTER_A_USER_FLAG = (
    _password(_USER_FLAG, _USER),
    rf"(?<![\w-])(?:{_USER_FLAG}){_QUOTE}(?=[\w-]*\d)(?P<password>[\w-]{{20,}}):",  # a token as user
)
_PASSWORDS = [
    (("userpwd", "user = ", " -a "), _password(r"USERPWD\s+|user = (?=\")|https? (?:\S+ ){0,8}?-a ", _USER)),
    (("pass",), _password(rf"--?(?:[a-z]+-){{0,3}}(?:pass(?:word|wd|phrase)?|tlspassword){_BETWEEN_WORDS}")),
    (
        ("pass", "_pwd"),
        _password(r"(?:-D)?(?:[A-Z_]{0,60}PASS(?:WORD|WD|PHRASE)|[A-Z_]{1,60}_(?:PASS|PWD))(?::STRING)?="),
    ),
    (
        ("login", "sshpass", "twine"),
        _password(rf"(?:login|sshpass|twine)\b.{{0,200}}? (?:-p|password){_BETWEEN_WORDS}"),
    ),
    (("mysql", "pass:", "lftp"), _password(r"mysql\w* .{0,200}? -p|-pass(?:in|out)? pass:|lftp .{0,200}?-u [\w.@-]+,")),
    (("proxy", "-x "), rf"(?i)(?:proxy[= ]|-x ){_QUOTE}[\w.-]+:(?!//)(?P<password>[^\s@]+)@"),  # with no scheme
    (("-stdin",), rf"""\becho (?:-n )?{_QUOTE}(?!\$)(?P<password>[^\s"']+){_QUOTE} *\|.{{0,200}}--password-stdin"""),
]

_known: dict[str, None] = {}  # in the order of learning
_clean: set[int] = set()  # hashes of texts that hold none of those and no other, since most are masked twice
_MOST_CLEAN = 100_000


def learn(words: Iterable[str]) -> None:
    """From the words of a command line, and from the environment, which servers and builds inherit."""
    for name, value in os.environ.items():
        learn_named(name, value)
    text = " ".join(_PASSED_ON.sub("", word) for word in words)
    for flag, variable, header, value in _GIVEN.findall(text):
        learn_named(flag or variable or header, value.strip("\"'"))
    for query in re.findall(r"[?&](\w+)=([^&\s\"']+)", text):
        learn_named(*query)
    _add(*(found["password"].strip("\"'") for found in _passwords(text)))
    _learn_from_urls(text)


def learn_named(name: str, value: str) -> None:
    _learn_from_urls(value)
    value = value.strip()
    is_reference = value.startswith(("$", "--")) or (value.startswith("/") and os.path.lexists(value))
    is_switch = value.lower() in ("0", "1", "true", "false", "on", "off", "yes", "no")
    if is_secret_name(name) and not is_reference and not is_switch:
        # A server may take a list of keys, and a private key has many lines.
        _add(value, *re.split(r"\s*[,\n]\s*", value), re.sub("^(?:Bearer|Basic) ", "", value))


def masked(text: str) -> str:
    if (key := hash((text, _secrets()))) in _clean:
        return text
    if len(_clean) > _MOST_CLEAN:
        _clean.clear()
    if (shown := masked_slice(text, 0, None)) == text:
        _clean.add(key)
    return shown


def masked_slice(text: str, start: int, end: int | None) -> str:
    """Secrets are found in the whole text, since half of one would no longer be recognised."""
    at, end, _ = slice(start, end).indices(len(text))
    shown: list[str] = []
    for first, last, mask in sorted(_places(text), key=lambda place: (place[0], -place[1])):
        if max(first, at) < min(last, end):
            is_joined = shown and first < at
            shown += [text[at:first], "" if is_joined else mask]
            at = last
    return "".join([*shown, text[at:end]])


def masked_command(words: Sequence[str]) -> list[str]:
    """A flag and its value may be words of their own."""
    shown, flag = [], ""
    for word in words:
        value = _PASSED_ON.sub("", word)
        is_secret = is_secret_name(flag) and value in _secrets()
        safe = MASK if is_secret else masked_slice(f"{flag} {value}", len(flag) + 1, None)
        shown.append(word.removesuffix(value) + safe)
        flag = value or flag
    return shown


def numbered(text: str) -> str:
    """For text that checks compare: equal texts stay equal, and different ones stay different."""
    return _replace_known(text, lambda value: f"{MASK}{list(_known).index(value) + 1}{MASK}")


def blanked(text: str, also: Collection[str] = ()) -> str:
    """For a conversation that will be replayed, whose lengths must stay."""
    for value in also:
        text = text.replace(value, "x" * len(value))
    return _replace_known(text, lambda value: "x" * len(value.encode(errors="replace")))


def in_strings(data: Any, mask: Callable[[str], str] = masked) -> Any:
    """Masks the values of JSON-like data, and leaves its structure."""
    if isinstance(data, dict):
        return {key: in_strings(value, mask) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [in_strings(each, mask) for each in data]
    return mask(data) if isinstance(data, str) else data


def in_bytes(data: bytes, mask: Callable[[str], str] = masked) -> bytes:
    return mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


@functools.lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    name = re.sub(r"[^a-z0-9]+", "_", name.lower())
    return bool(_SECRET_NAME.search(name)) and not _OTHER_NAME.search(name)


def _places(text: str) -> Iterator[tuple[int, int, str]]:
    """Where each secret starts and ends, and what stands in for it. They may overlap."""
    if "\x1b" not in text:
        return _places_in_plain(text)
    # Colour codes may stand between a name and its value.
    starts, shifts = [0], [0]
    for code in COLOUR.finditer(text):
        starts.append(code.start() - shifts[-1])
        shifts.append(shifts[-1] + len(code[0]))

    def in_text(at: int) -> int:
        return at + shifts[bisect.bisect(starts, at) - 1]

    found = _places_in_plain(COLOUR.sub("", text))
    return ((in_text(first), in_text(last - 1) + 1, mask) for first, last, mask in found)


def _places_in_plain(text: str) -> Iterator[tuple[int, int, str]]:
    for value in _secrets():
        if value not in text:
            continue
        if not _ORDINARY.fullmatch(value):
            yield from ((*found.span(), MASK) for found in re.finditer(re.escape(value), text))
            continue
        # An ordinary word is a secret only where it stands as one.
        for found in re.finditer(rf"{_AFTER_A_NAME}(?P<value>{re.escape(value)})(?![\w-])", text):
            if not (name := found[1] or found[2]) or is_secret_name(name):
                yield *found.span("value"), MASK
    lowered = text.lower()
    for words, pattern in _RECOGNISED:
        if any(map(lowered.__contains__, words)):
            yield from (
                (*each.span(2), MASK) for each in re.finditer(pattern, text) if not _ORDINARY.fullmatch(each[2])
            )
    for found in _AFTER_A_FLAG.finditer(text) if "--" in text else ():
        if is_secret_name(found[1]) and not _ORDINARY.fullmatch(found[2]):
            yield *found.span(2), MASK
    may_assign = any(stem in lowered and each.search(lowered) for stem, each in _MAY_BE_ASSIGNED.items())
    for found in _ASSIGNED.finditer(text) if may_assign else ():
        if is_secret_name(found["name"]) and _looks_like_a_key(*found.group("name", "sign", "value")):
            yield *found.span("value"), MASK
    yield from ((*found.span("password"), MASK) for found in _passwords(text))
    for found in _USERINFO.finditer(text) if "@" in text else ():
        if found[2] or _is_token(found[1]):
            yield *found.span(), ""


def _looks_like_a_key(name: str, sign: str, value: str) -> bool:
    if _ORDINARY.fullmatch(value):
        return False
    if sign == "=" and name.isupper():  # a variable
        return True
    is_short = sign != "=" and len(value) < 10 and _ANY_FIELD.fullmatch(name) and "api" not in name.lower()
    return any(map(str.isdigit, value)) and not is_short


def _passwords(text: str) -> Iterator[re.Match[str]]:
    lowered = text.lower()
    for pattern in _AFTER_A_USER_FLAG if _MAY_BE_A_USER_FLAG.search(lowered) else ():
        yield from re.finditer(pattern, text)
    for words, pattern in _PASSWORDS:
        if any(map(lowered.__contains__, words)):
            yield from re.finditer(pattern, text)


def _is_token(user: str) -> bool:
    """A URL may carry one in the place of a user's name."""
    return len(user) >= 20


def _learn_from_urls(text: str) -> None:
    for user, password in _USERINFO.findall(text):
        if password:
            _add(password, unquote(password), base64.b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode())
        if _is_token(user):
            _add(user)


def _add(*values: str) -> None:
    for value in filter(None, values):
        _known[value] = None
        if not _ORDINARY.fullmatch(value):
            _known.update(dict.fromkeys([json.dumps(value)[1:-1], quote(os.fsencode(value), safe="")]))


def _secrets() -> tuple[str, ...]:
    _learn_own_command()
    return tuple(_known)


@functools.cache
def _learn_own_command() -> None:
    learn(sys.argv[1:])


@functools.lru_cache(maxsize=1)
def _distinctive(values: tuple[str, ...]) -> list[str]:
    """The longest come first, since one may hold another."""
    return sorted((each for each in values if not _ORDINARY.fullmatch(each)), key=len, reverse=True)


def _replace_known(text: str, mask: Callable[[str], str]) -> str:
    for value in _distinctive(_secrets()):
        if value in text:
            text = text.replace(value, mask(value))
    return text


class MaskedLog:
    """A log file that gets a program's output line by line, with secrets masked."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab")
        self._partial = b""

    def write(self, data: bytes) -> None:
        """An unfinished line waits, because a secret may arrive in two pieces."""
        data = self._partial + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _LONGEST_LINE:
            end = data.rfind(b" ", end) + 1 or len(data)
        self._partial = data[end:]
        self._put(data[:end])

    def end_line(self) -> None:
        partial, self._partial = self._partial, b""
        self._put(partial)

    def close(self) -> None:
        with self._file:
            self.end_line()

    def _put(self, data: bytes) -> None:
        if data:
            self._file.write(in_bytes(data))
            self._file.flush()


def copy_log(source: Path, target: Path) -> None:
    """For a log that was written before its secrets were known."""
    target.write_bytes(b"")
    with source.open("rb") as file, closing(MaskedLog(target)) as log:
        shutil.copyfileobj(file, log)
