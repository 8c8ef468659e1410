"""Shows a judged run. Each format escapes for itself, because any text in a run may be a stranger's."""

from collections.abc import Callable

from turncheck.reports import html, json_document, junit, markdown
from turncheck.store.outcome import Outcome
from turncheck.system.paths import write_atomically

FILES: dict[str, Callable[[Outcome], str]] = {
    "summary.md": markdown.render,
    "junit.xml": junit.render,
    "report.html": html.render,
    "result.json": json_document.render,
}
POSTED = ("summary.md", "junit.xml")  # these hold no text of the user's own conversations, unless they ask


def write_files(outcome: Outcome) -> None:
    for name, render in FILES.items():
        write_atomically(outcome.folder / name, render(outcome))
