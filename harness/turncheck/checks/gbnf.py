"""Reads grammars in GBNF, and searches for texts that only one of two allows, however their rules are spelt."""

import functools
import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_MOST_STATES = 3000  # pairs of states that one search visits
_MOST_RULES, _MOST_STACKS = 100_000, 5000
_MOST_REPEATS = 2000  # the server takes a higher limit for none
_FIRST_TOKEN = 0x110000  # a token's symbol is its id past the characters
_LAST = 1 << 33
_CHARACTER = r"\\x\w\w|\\u\w{4}|\\U\w{8}|\\.|[^\\]"
_WORD = re.compile(
    r"""\s+|\#[^\n]*|(?P<rule>[\w-]+)\s*::=|(?P<name>[\w-]+)|"(?P<text>(?:\\.|[^"\\])*)"|!?<\[(?P<tokens>[\d,-]+)\]>
    |\[(?P<set>(?:\\.|[^\]\\])*)\]|\{(?P<times>[\d,\s]+)\}|(?P<sign>[|().*+?])|(?P<other>.)""",
    re.S | re.X | re.A,
)
_TIMES = {"*": "0,", "+": "1,", "?": "0,1"}
_READABLE = [*map(ord, "a0 ")]

Spans = tuple[tuple[int, int], ...]  # of the symbols that may stand in one place
Items = tuple[Spans | int, ...]  # a number is a rule's
Stack = tuple[Items, ...]  # what is left of each open rule, the innermost first
State = frozenset[Stack]


class _GivenUp(Exception):
    """The grammar cannot be read, or is too large to follow."""


class Witness(NamedTuple):
    text: str
    is_lost: bool  # only the first grammar allows it; otherwise only the second does


class Grammar:
    def __init__(self, text: str) -> None:
        self._numbers = {"root": 0}
        self._rules: dict[int, list[Items]] = {}
        words = (each for each in _WORD.finditer(text) if each.lastgroup)
        name = None
        for is_head, group in itertools.groupby(words, lambda each: each.lastgroup == "rule"):
            if is_head:
                name = [*group][-1]["rule"]
            elif name:
                self._rules[self._number(name)] = self._alternatives(group)
        self.start = self._expanded([((0,),)])
        self.after = functools.cache(self._after)

    def _number(self, name: str) -> int:
        if len(self._numbers) > _MOST_RULES:
            raise _GivenUp
        return self._numbers.setdefault(name, len(self._numbers))

    def _added(self, alternatives: list[Items]) -> int:
        self._rules[number := self._number(f" {len(self._numbers)}")] = alternatives
        return number

    def _alternatives(self, words: Iterator[re.Match[str]]) -> list[Items]:
        """Up to the closing bracket, or the end."""
        found: list[list[Items]] = [[]]
        for word in words:
            kind, parts = word.lastgroup or "", found[-1]
            if word[0] == ")":
                break
            if word[0] == "|":
                found.append([])
            elif word[0] == "(":
                parts.append((self._added(self._alternatives(words)),))
            elif parts and (kind == "times" or word[0] in _TIMES):
                parts[-1] = self._repeated(parts[-1], _TIMES.get(word[0], word[kind]))
            else:
                parts.append((self._number(word[0]),) if kind == "name" else _terminals(word))
        return [tuple(itertools.chain(*parts)) for parts in found]

    def _repeated(self, items: Items, times: str) -> Items:
        least, comma, most = (each.strip() for each in times.partition(","))
        if int(least) * len(items) > _MOST_RULES:
            raise _GivenUp
        rest: Items = ()
        if comma and (not most or int(most) > _MOST_REPEATS):
            rest = (loop := self._added([()]),)
            self._rules[loop].append((*items, loop))
        elif comma:
            for _ in range(int(most) - int(least)):
                rest = (self._added([(), (*items, *rest)]),)
        return (*items * int(least), *rest)

    def _expanded(self, stacks: Iterable[Stack]) -> State:
        """Each stack then starts with a symbol, or is empty since the text may end."""
        waiting, seen, ready = list(stacks), set[Stack](), set[Stack]()
        while waiting:
            if (stack := tuple(filter(None, waiting.pop()))) in seen:
                continue
            seen.add(stack)
            if len(seen) > _MOST_STACKS:
                raise _GivenUp
            if stack and isinstance(rule := stack[0][0], int):
                waiting += [(each, stack[0][1:], *stack[1:]) for each in self._rules[rule]]
            else:
                ready.add(stack)
        return frozenset(ready)

    def _after(self, state: State, symbol: int) -> State:
        fitting = (each for each in state if any(first <= symbol <= last for first, last in _next_in(each)))
        return self._expanded((each[0][1:], *each[1:]) for each in fitting)

    def structure(self) -> list[list[Items]]:
        """The rules in the order in which the root leads to them, whatever their names."""
        order, places = [0], {0: 0}

        def place(rule: int) -> int:
            if rule not in places:
                places[rule] = len(order)
                order.append(rule)
            return places[rule]

        return [
            [tuple(place(each) if isinstance(each, int) else each for each in items) for items in self._rules[rule]]
            for rule in order
        ]

    def allows(self, text: str) -> bool:
        return () in functools.reduce(self.after, map(ord, text), self.start)

    @functools.cached_property
    def _shortest(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        while True:
            known = len(found)
            for number in self._rules.keys() - found.keys():
                spelt = [each for items in self._rules[number] if (each := _spelt(items, found)) is not None]
                if spelt:
                    found[number] = min(spelt, key=len)
            if len(found) == known:
                return found

    def ending(self, state: State) -> list[int] | None:
        """A short way to finish the text."""
        endings = (_spelt(itertools.chain(*each), self._shortest) for each in state)
        return min((each for each in endings if each is not None), key=lambda each: (len(each), each), default=None)


def _next_in(stack: Stack) -> Spans:
    return stack[0][0] if stack and isinstance(stack[0][0], tuple) else ()


def _spelt(items: Iterable[Spans | int], rules: dict[int, list[int]]) -> list[int] | None:
    parts = [rules.get(each) if isinstance(each, int) else [_one_of(*each[0])] if each else None for each in items]
    return None if None in parts else [symbol for part in parts for symbol in part or ()]


def _one_of(first: int, last: int) -> int:
    return next((each for each in _READABLE if first <= each <= last), first)


def _code(spelt: str) -> int:
    return int(spelt[2:], 16) if spelt[2:] else ord({"\\n": "\n", "\\r": "\r", "\\t": "\t"}.get(spelt, spelt[-1]))


def _terminals(word: re.Match[str]) -> Items:
    if word["text"] is not None:
        return tuple(((code, code),) for code in map(_code, re.findall(_CHARACTER, word["text"], re.S)))
    if word["tokens"]:
        ranges = ([_FIRST_TOKEN + int(each) for each in part.split("-")] for part in word["tokens"].split(","))
        spans = [(each[0], each[-1]) for each in ranges]
        return (_without(spans, _LAST) if word[0].startswith("!") else tuple(spans),)
    if word["set"] is None and word[0] != ".":
        raise _GivenUp
    members = "^" if word["set"] is None else word["set"]
    found = re.findall(f"({_CHARACTER})(?:-({_CHARACTER}))?", members.removeprefix("^"), re.S)
    spans = [(_code(first), _code(last or first)) for first, last in found]
    return (_without(spans, _FIRST_TOKEN - 1) if members.startswith("^") else tuple(spans),)


def _without(spans: Iterable[tuple[int, int]], end: int) -> Spans:
    gaps, start = [], 0
    for first, last in [*sorted(spans), (end + 1, end)]:
        gaps += [(start, first - 1)] * (start < first)
        start = max(start, last + 1)
    return tuple(gaps)


def _symbols(*states: State) -> list[int]:
    """One for each set of symbols that these states treat alike."""
    choices = {_next_in(stack) for state in states for stack in state}
    edges = sorted({edge for spans in choices for first, last in spans for edge in (first, last + 1)})
    kinds: dict[tuple[bool, ...], int] = {}
    for symbol in sorted((_one_of(first, end - 1) for first, end in itertools.pairwise(edges)), key=_is_unreadable):
        if any(kind := tuple(any(first <= symbol <= last for first, last in spans) for spans in choices)):
            kinds.setdefault(kind, symbol)
    return list(kinds.values())


def _is_unreadable(symbol: int) -> bool:
    return symbol >= _FIRST_TOKEN or not chr(symbol).isprintable()


def _text(symbols: Iterable[int]) -> str:
    return "".join(f"<[{each - _FIRST_TOKEN}]>" if each >= _FIRST_TOKEN else chr(each) for each in symbols)


class Contrast(NamedTuple):
    witnesses: list[Witness]
    is_complete: bool  # the search covered every text


@functools.lru_cache(maxsize=1024)
def contrast(old: str, new: str, most_witnesses: int) -> Contrast:
    found: list[Witness] = []
    try:
        grammars = Grammar(old), Grammar(new)
        if grammars[0].structure() != grammars[1].structure():
            for witness in _witnesses(grammars):
                found.append(witness)
                if len(found) == most_witnesses:
                    return Contrast(found, is_complete=False)
    except (_GivenUp, KeyError, ValueError, RecursionError):  # a rule may be missing, or a number be none
        return Contrast(found, is_complete=False)
    return Contrast(found, is_complete=True)


def _witnesses(grammars: Sequence[Grammar]) -> Iterator[Witness]:
    """Follows both grammars through the same texts, first where a rule has been least often."""
    start = tuple(each.start for each in grammars)
    waiting: list[tuple[int, int, tuple[State, ...], tuple[int, ...]]] = [(0, 0, start, ())]
    seen, visits = {start}, Counter[Items]()
    while waiting:
        if len(seen) - len(waiting) > _MOST_STATES:
            raise _GivenUp
        _, _, states, text = heapq.heappop(waiting)
        if (() in states[0]) != (() in states[1]):
            yield Witness(_text(text), is_lost=() in states[0])
        for symbol in _symbols(*states):
            following = tuple(each.after(state, symbol) for each, state in zip(grammars, states, strict=True))
            if following in seen:
                continue
            seen.add(following)
            if all(following):
                visits.update(places := {items for state in following for stack in state for items in stack})
                rarity = min((visits[each] for each in places), default=0)
                heapq.heappush(waiting, (rarity, len(seen), following, (*text, symbol)))
            elif (ending := grammars[side := int(not following[0])].ending(following[side])) is not None:
                yield Witness(_text([*text, symbol, *ending]), is_lost=not side)
