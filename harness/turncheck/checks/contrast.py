"""Shows where two sequences part, with the text on both sides."""

from collections.abc import Sequence

from turncheck.history import History

AROUND = 24  # characters


def parting_point(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def first_difference(before: History, was: Sequence[int], after: History, now: Sequence[int]) -> str:
    at = parting_point(was, now)
    shared = before.text_of(was[max(0, at - AROUND) : at])[-AROUND:]
    old, new = before.text_of(was[at : at + AROUND])[:AROUND], after.text_of(now[at : at + AROUND])[:AROUND]
    said = f"they part at token {at + 1:,}, behind {shared!r}: before {old!r}, after {new!r}"
    if old == new and at < min(len(was), len(now)):
        said += f" (ids {was[at]} and {now[at]})"
    return said
