"""`templates`: what each chat template does to a conversation, on one server."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from turncheck.engine import project, sides
from turncheck.engine.pool import for_each
from turncheck.errors import BadInput
from turncheck.http.client import KEY_VARIABLE, Client
from turncheck.reports.templates import write_files
from turncheck.runtimes import registry
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.target import Target, is_url
from turncheck.runtimes.templates import Inspector, Survey, Template, TemplateRow
from turncheck.settings import DEFAULT_TIMEOUT, Settings
from turncheck.store.folder import RECORD, new_in_cache
from turncheck.system import paths, progress
from turncheck.system.printable import counted, without_credentials

TIMEOUT = 60.0  # no request here gives a server real work
_INSPECTION_TIMEOUT = 30.0


def templates(target: str, given: Sequence[Path], settings: Settings, command: Sequence[str] = ()) -> Survey:
    settings = project.find(target, settings).applied_to(settings)
    settings = replace(settings, timeout=TIMEOUT) if settings.timeout == DEFAULT_TIMEOUT else settings
    runtime = registry.create(settings.runtime, settings)
    chosen = runtime.templates().read(given)
    spec = sides.read(target, runtime)
    is_attached = spec.is_attached
    if is_attached and given:
        raise BadInput("a server that already runs cannot load another template; give an executable with the FILE")
    if settings.model and not is_attached:
        raise BadInput("--model picks a model of a server at a URL; give a GGUF file as a FILE")
    if not (is_attached or chosen):
        if spec.source is None:
            raise BadInput(f"{target}: a finished build has no templates; name a FILE, or give a source as the TARGET")
        chosen = runtime.templates().of_source(spec.source)
    folder = _folder(settings.out)
    runtime.prepare([is_attached], folder)
    ready = sides.make_ready(spec, runtime, folder, "target").target
    rows = [_of_url(runtime, ready)] if is_attached else _of_all(runtime, ready, chosen)
    words = [without_credentials(word) for word in command]
    survey = Survey(without_credentials(target), rows, not is_attached, words, folder)
    write_files(survey)
    return survey


def _folder(out: Path | None) -> Path:
    folder = (out or new_in_cache()).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {each.name for each in folder.iterdir()}
        if RECORD in names or (names and paths.MARKER not in names):
            raise BadInput(f"--out {out}: this folder holds other files; name a new or empty one")
        (folder / paths.MARKER).touch()
    except OSError as error:
        raise BadInput(f"--out {out}: {error.strerror}") from None
    return folder


def inspector_at(url: str, key: str = "") -> Inspector:
    """For `record`, `import` and `diagnose`, which ask a running server about its template."""
    client = Client(Target.parse(url).value, _INSPECTION_TIMEOUT, key=key or os.environ.get(KEY_VARIABLE))
    return registry.create(None, Settings()).templates().inspector(client)


def required_inspector(url: str) -> Inspector:
    """For `--server`."""
    if not is_url(url):
        raise BadInput(f"--server {url}: expected the server's address, such as http://127.0.0.1:8080")
    inspector = inspector_at(url)
    inspector.require_server()
    return inspector


def _of_url(runtime: Runtime, target: Target) -> TemplateRow:
    client = Client(target.value, runtime.settings.timeout, key=os.environ.get(KEY_VARIABLE))
    inspector = runtime.templates().inspector(client, runtime.settings.model)
    inspector.require_server()
    return inspector.survey()


def _of_all(runtime: Runtime, target: Target, chosen: Sequence[Template]) -> list[TemplateRow]:
    rows: dict[int, TemplateRow] = {}
    progress.say(f"Trying {counted(len(chosen), 'template')}")
    # A server that cannot start at all must not pass for one that refuses every template.
    runtime.templates().require_start(target)

    def survey(index: int) -> None:
        rows[index] = runtime.templates().survey(target, chosen[index])

    with progress.meter("templates") as show:
        for_each(survey, len(chosen), runtime.workers(), show)
    return [rows[index] for index in range(len(chosen))]
