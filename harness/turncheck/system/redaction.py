"""Keeps secrets out of all that is written or printed, since people post reports and run folders in public.

A secret is known by the name that it was given under, and is then masked wherever it turns up. In others' text,
such as a pasted log, it is known by the words before it or by its issuer's prefix.
"""

import base64
import functools
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"

_SECRET_NAME = re.compile(
    r"(?:token|secrets?|passw(?:or)?d|passphrase|credentials?|api_?keys?|authorization)(?:_|$)"
    r"|(?:^|_)(?:key|pass|pat|auth|hft)$|_pwd$"
)
_OTHER_NAME = re.compile(
    r"_(?:file|path|dir|url|uri|endpoint|id|name|type|count|limit|helper)$"
    r"|(?:^|_)(?:(?:bos|eos|eot|pad|sep)_token|(?:public|cache)_key)"
)
# Placeholders such as `none` and `lm-studio`, and numbers. To mask these everywhere would damage other text.
_ORDINARY = re.compile(r".{0,5}|[\d.]{1,11}|[A-Z]{1,10}|(?!sk-|hf_)[A-Z]?[a-z]{1,10}(?:[-_. ][a-z]{1,10})?", re.S)
_VALUE = r"""("[^"]*"|'[^']*'|[^\s"']+)"""
_GIVEN = re.compile(rf"(?<![\w-])(?=(?:(-[\w-]+)(?:=|\s+)|([\w.-]+)=|([\w-]+): +(?:Bearer |Basic )?){_VALUE})")
_PASSED_ON = re.compile(r"--[a-z-]+-args?(?:=|$)")  # such as --server-arg, whose value holds more flags
_USERINFO = re.compile(r"(?<=://)([^/@\s:\"']*)(?::([^/\s\"']*))?@")
_KEY = r"[\w+/~@!%^*-][\w+/~@!%^*$.=-]*(?<!\.)"
_AFTER_A_NAME = r"""(?<![\w-])(?:(-[\w-]++) +|([\w-]++)(?:=|(?: provided)?\\?"?: )|Bearer )\\?["']?"""
_WITH_A_DIGIT = rf"(?=[\w+/~.-]{{0,200}}\d)(?={_KEY})"
# Each pattern is tried only on text that has one of its words, because servers log a great deal.
_RECOGNISED = [
    (
        ("--api-key", "--hf-token", "-hft"),
        rf"((?:--api-key|--hf-token|(?<![\w-])-hft)[= ]+[\"']?)(?!-)({_KEY}(?:,{_KEY})*)",
    ),
    (("bearer ", "authorization"), rf"(?i)(\bbearer +|authorization\W{{1,5}}basic +){_WITH_A_DIGIT}({_KEY})"),
    (
        ("key", "hf_token", "access_token", "auth_token", "api_token", "hub_token", "gh_token", "secret", "passw"),
        rf"(?i)((?:api[_ -]?keys?|access_key|(?:hf|access|auth|api|hub|gh|github)_token|secret|passw(?:or)?d)"
        rf"(?: provided)?\\?[\"']? ?[:=] ?\\?[\"']?){_WITH_A_DIGIT}({_KEY})",
    ),
    (("token=", "key="), rf"(_TOKEN=[\"']?|[?&](?:token|key)=){_WITH_A_DIGIT}({_KEY})"),
    (
        ("hf_", "sk-", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-"),
        r"()\b((?:hf_|gh[posu]_)[A-Za-z0-9]{30,}|(?:sk-|github_pat_|glpat-)(?=[\w-]{0,200}[A-Z\d])[\w-]{20,})",
    ),
]

_known: dict[str, None] = {}  # in the order of learning


def learn(words: Iterable[str]) -> None:
    """From the words of a command line, and from the environment, which servers and builds inherit."""
    for name, value in os.environ.items():
        learn_named(name, value)
    text = " ".join(_PASSED_ON.sub("", word) for word in words)
    for flag, variable, header, value in _GIVEN.findall(text):
        learn_named(flag or variable or header, value.strip("\"'"))
    for query in re.findall(r"[?&](\w+)=([^&\s\"']+)", text):
        learn_named(*query)
    _learn_from_urls(text)


def learn_named(name: str, value: str) -> None:
    _learn_from_urls(value)
    value = value.strip()
    is_reference = value.startswith(("$", "--")) or (value.startswith("/") and os.path.lexists(value))
    is_switch = value.lower() in ("0", "1", "true", "false", "on", "off", "yes", "no")
    if _is_secret_name(name) and not is_reference and not is_switch:
        # llama-server takes a list of keys, and a private key has many lines.
        _add(value, *re.split(r"\s*[,\n]\s*", value), re.sub("^(?:Bearer|Basic) ", "", value))


def masked(text: str) -> str:
    text = _replace_known(text, lambda _: MASK)
    lowered = text.lower()
    for value in _secrets():
        if value in text:  # an ordinary word, which is a secret only where it stands as one
            text = re.sub(rf"{_AFTER_A_NAME}(?P<value>{re.escape(value)})(?![\w-])", _mask_if_named, text)
    for words, pattern in _RECOGNISED:
        if any(word in lowered for word in words):
            text = re.sub(pattern, lambda found: found[0] if _ORDINARY.fullmatch(found[2]) else found[1] + MASK, text)
    if "://" in text:
        text = _USERINFO.sub(lambda found: "" if found[2] or _is_token(found[1]) else found[0], text)
    return text


def masked_command(words: Sequence[str]) -> list[str]:
    """A flag and its value may be words of their own."""
    shown, flag = [], ""
    for word in words:
        value = _PASSED_ON.sub("", word)
        is_secret = _is_secret_name(flag) and value in _secrets()
        shown.append(word.removesuffix(value) + MASK if is_secret else masked(word))
        flag = value or flag
    return shown


def numbered(text: str) -> str:
    """For text that checks compare: equal texts stay equal, and different ones stay different."""
    return _replace_known(text, lambda value: f"{MASK}{list(_known).index(value) + 1}{MASK}")


def blanked(text: str, also: Collection[str] = ()) -> str:
    """For a conversation that will be played, whose lengths must stay."""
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
def _is_secret_name(name: str) -> bool:
    name = re.sub(r"[^a-z0-9]+", "_", name.lower())
    return bool(_SECRET_NAME.search(name)) and not _OTHER_NAME.search(name)


def _mask_if_named(found: re.Match[str]) -> str:
    name = found[1] or found[2]
    return found[0] if name and not _is_secret_name(name) else found[0].removesuffix(found["value"]) + MASK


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
