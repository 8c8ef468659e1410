"""`templates`: what each chat template does to a conversation, on one server."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from turncheck.engine import sides
from turncheck.engine.pool import for_each
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.http.client import KEY_VARIABLE, Client
from turncheck.reports import templates as report
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.models.vocabulary import CHAT_TEMPLATE
from turncheck.runtimes.llama_cpp.runtime import LlamaCpp
from turncheck.runtimes.llama_cpp.templates import files, reply_syntax
from turncheck.runtimes.llama_cpp.templates import survey as surveying
from turncheck.runtimes.llama_cpp.templates.files import Template
from turncheck.runtimes.llama_cpp.templates.renderer import Renderer
from turncheck.runtimes.target import Target
from turncheck.runtimes.templates import Survey, TemplateRow
from turncheck.settings import DEFAULT_TIMEOUT, Settings
from turncheck.store.folder import RECORD, new_in_cache
from turncheck.system import paths, progress
from turncheck.system.printable import counted, without_credentials

TIMEOUT = 60.0  # no request here gives a server real work


def templates(target: str, given: Sequence[Path], settings: Settings, command: Sequence[str] = ()) -> Survey:
    settings = replace(settings, timeout=TIMEOUT) if settings.timeout == DEFAULT_TIMEOUT else settings
    runtime = registry.create(settings.runtime, settings)
    if not isinstance(runtime, LlamaCpp):
        raise BadInput(f"--runtime {runtime.name}: only llama-server shows what a template renders")
    chosen = files.read_all(given)
    subject = sides.read(target, runtime)
    is_attached = sides.is_attached(subject)
    if is_attached and given:
        raise BadInput("a server that already runs cannot load another template; give an executable with the FILE")
    if settings.model and not is_attached:
        raise BadInput("--model picks a model of a server at a URL; give a GGUF file as a FILE")
    chosen = chosen if is_attached else chosen or _of_source(subject, target)
    folder = _folder(settings.out)
    runtime.prepare([is_attached], folder)
    ready = sides.make_ready(subject, runtime, folder, "target").target
    rows = [_of_url(ready, settings)] if is_attached else _of_all(runtime, ready, chosen)
    words = [without_credentials(word) for word in command]
    survey = Survey(without_credentials(target), rows, not is_attached, words, folder)
    report.write_files(survey)
    return survey


def _of_source(subject: sides.Subject, target: str) -> list[Template]:
    if isinstance(subject, Target):
        raise BadInput(f"{target}: a finished build has no templates; name a FILE, or give a source as the TARGET")
    found = files.in_tree(subject.source.tree)
    if not found:
        raise BadInput(f"{target}: has no .jinja file in {files.FOLDER}; name a FILE")
    return [Template(name, found[name].read_text("utf-8-sig", "replace")) for name in sorted(found, key=str.lower)]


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


def _of_url(target: Target, settings: Settings) -> TemplateRow:
    client = Client(target.value, settings.timeout, key=os.environ.get(KEY_VARIABLE))
    renderer = Renderer(client, settings.model)
    if not renderer.props:
        hint = f"set {KEY_VARIABLE} to its key" if client.was_denied else "is it running, with a model loaded?"
        raise BrokenEnvironment(f"no llama-server answers at {target.value}/props; {hint}")
    model = Path(str(renderer.props.get("model_path") or "")).stem
    return surveying.of_running_server(settings.model or model or "the server's", renderer)


def _of_all(runtime: LlamaCpp, target: Target, chosen: Sequence[Template]) -> list[TemplateRow]:
    rows: dict[int, TemplateRow] = {}
    progress.say(f"Trying {counted(len(chosen), 'template')}")
    # A server that cannot start at all must not pass for one that refuses every template.
    log = paths.cache_folder("logs") / f"templates-{os.getpid()}.log"
    paths.claim(log)
    with reply_syntax.rendering(runtime.starter(target, CHAT_TEMPLATE, log)):
        pass
    log.unlink()

    def survey(index: int) -> None:
        rows[index] = _of_one(runtime, target, chosen[index])

    with progress.meter("templates") as show:
        for_each(survey, len(chosen), runtime.workers(), show)
    return [rows[index] for index in range(len(chosen))]


def _of_one(runtime: LlamaCpp, target: Target, template: Template) -> TemplateRow:
    if not template.text.strip():  # the server would use its model's own
        return TemplateRow(template.name, refused="the file is empty")
    with reply_syntax.scratch_folder() as scratch:
        file, log = scratch / "template.jinja", scratch / "server.log"
        file.write_text(template.text, encoding="utf-8", errors="replace")
        file.chmod(0o644)
        try:
            return surveying.of_template(template.name, runtime.starter(target, file, log))
        except BrokenEnvironment as error:
            reason = str(error).removesuffix(f". The whole log is {log}")
            return TemplateRow(template.name, refused=reason, quoted=error.quoted)
