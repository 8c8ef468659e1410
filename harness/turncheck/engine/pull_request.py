"""The waivers that a pull request carries, from GitHub's event."""

import re
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from turncheck.errors import BadInput
from turncheck.store.record import PullRequestRecord
from turncheck.system import loaders
from turncheck.system.printable import shortened

MOST_WAIVERS = 50
# What a reviewer cannot see waives nothing, and a template's instructions stand in such comments.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_LINE = re.compile(rf"[-*+`\s]*{PullRequestRecord.KEYWORD}(.*)", re.IGNORECASE)


class _Label(BaseModel):
    name: str


class _Commit(BaseModel):
    sha: str = Field(pattern="^[0-9a-f]{40,64}$")


class _PullRequest(BaseModel):
    number: int
    body: str | None = None
    labels: list[_Label] = []
    base: _Commit
    head: _Commit


class _Event(BaseModel):
    pull_request: _PullRequest


def read(path: Path, number: int | None) -> tuple[PullRequestRecord, str]:
    """Also gives its commits as BASE...HEAD, since its label is for those."""
    try:
        event = _Event.model_validate(loaders.read_json(path)).pull_request
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise BadInput(f"--pr-event {path}: not a pull request's event: {place}: {first['msg']}") from None
    if number not in (None, event.number):
        raise BadInput(f"--pr-event {path}: this is of pull request {event.number}, not {number}")
    lines = filter(None, map(_LINE.match, _COMMENT.sub("", event.body or "").splitlines()))
    words = dict.fromkeys(shortened(word, 250) for line in lines for word in re.findall(r"[^\s,`'\"]+", line[1]))
    record = PullRequestRecord(
        head=event.head.sha,
        intended=list(words)[:MOST_WAIVERS],
        labels=[each.name for each in event.labels if each.name.lower().startswith(PullRequestRecord.KEYWORD[:-1])],
    )
    return record, f"{event.base.sha}...{event.head.sha}"
