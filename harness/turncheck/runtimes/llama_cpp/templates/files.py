"""Finds chat templates: in Jinja files, tokenizer configs, GGUF metadata and a source tree."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from turncheck.builds.tree import Tree
from turncheck.errors import BadInput
from turncheck.runtimes.llama_cpp.models import gguf_files
from turncheck.runtimes.templates import Template
from turncheck.system import digests, loaders, paths

FOLDER = "models/templates"  # of llama.cpp's source
MAX_TEMPLATE_BYTES = 1 << 20
_GGUF_KEY = "tokenizer.chat_template"
_DEFAULT = "default"


def in_tree(tree: Tree) -> dict[str, Path]:
    """By name, which is the file's without `.jinja`."""
    return {name: file.path for path, file in tree.files.items() if (name := name_in_tree(path))}


def name_in_tree(path: str) -> str | None:
    folder, _, file = path.rpartition("/")
    return file.removesuffix(".jinja") if folder == FOLDER and file.endswith(".jinja") else None


def read_all(given: Sequence[Path]) -> list[Template]:
    """A folder stands for its `.jinja` files. Files of one name are told apart by their paths."""
    files = list(dict.fromkeys(file for each in given for file in _files_in(each.expanduser())))
    stems = Counter(file.stem for file in files)
    return [found for file in files for found in read(file, file.stem if stems[file.stem] == 1 else str(file))]


def read(path: Path, name: str) -> list[Template]:
    if _is_gguf(path):
        variants = _in_gguf(path)
    elif path.suffix.lower() == ".json":
        variants = _in_config(path)
    else:
        variants = {_DEFAULT: loaders.read_text(path, MAX_TEMPLATE_BYTES)}
    for text in variants.values():
        if not isinstance(text, str) or not ("{{" in text or "{%" in text):
            raise BadInput(f"{path}: holds no Jinja template; expected one, a tokenizer_config.json or a GGUF file")
        if len(text) > MAX_TEMPLATE_BYTES:
            raise BadInput(f"{path}: its template is larger than the limit of {MAX_TEMPLATE_BYTES >> 20} MiB")
    return [Template(name if kind == _DEFAULT else f"{name}:{kind}", text) for kind, text in variants.items()]


def as_jinja(path: Path) -> Path:
    """A file that llama-server can load. Of a model's templates it takes the one for tools, as the server would."""
    if not (_is_gguf(path) or path.suffix.lower() == ".json"):
        loaders.read_text(path)
        return path
    found = {each.name: each.text for each in read(path, "")}
    return saved(found.get(":tool_use") or found.get("") or next(iter(found.values())))


def saved(text: str) -> Path:
    """In the cache."""
    path = paths.cache_folder("models") / f"template-{digests.of_data(text)[:12]}.jinja"
    with paths.locked(path):
        paths.write_atomically(path, text, 0o644)
    return path


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(path.glob("*.jinja")) or sorted(path.glob("tokenizer_config.json"))
    if not found:
        raise BadInput(f"{path}: this folder has no .jinja file and no tokenizer_config.json")
    return found


def _is_gguf(path: Path) -> bool:
    """Ollama's and Hugging Face's caches keep models in files that have no suffix."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(len(gguf_files.MAGIC))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    return start == gguf_files.MAGIC or (bool(start) and path.suffix.lower() == ".gguf")


def _in_gguf(path: Path) -> Mapping[str, Any]:
    fields = gguf_files.read_metadata(path, lambda key: f"{key}.".startswith(f"{_GGUF_KEY}."))
    if not fields:
        raise BadInput(f"{path}: its metadata has no {_GGUF_KEY}; of a split model, give the first part")
    return {key.removeprefix(_GGUF_KEY).removeprefix(".") or _DEFAULT: field.value for key, field in fields.items()}


def _in_config(path: Path) -> Mapping[str, Any]:
    config = loaders.read_json(path)
    found = config.get("chat_template") if isinstance(config, dict) else None
    if not found:
        beside = path.with_name("chat_template.jinja")  # where newer Transformers releases save it
        if path.name == "tokenizer_config.json" and beside.is_file():
            return {_DEFAULT: loaders.read_text(beside, MAX_TEMPLATE_BYTES)}
        raise BadInput(f"{path}: has no `chat_template`; the model may keep it in a file named {beside.name}")
    if isinstance(found, list) and all(isinstance(each, dict) and "name" in each for each in found):
        return {str(each["name"]): each.get("template") for each in found}
    return found if isinstance(found, dict) else {_DEFAULT: found}
