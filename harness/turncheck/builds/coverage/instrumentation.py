"""Chooses the files that a build must count the lines of, and the source files to compile anew for that."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from turncheck.builds.counters import UNITS, Counted
from turncheck.builds.coverage import c_text
from turncheck.builds.coverage.changes import ChangedFile, text_of
from turncheck.builds.tree import Tree

_INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"\n]+)[>"]', re.M)


def counted_for(changed: Sequence[ChangedFile], tree: Tree) -> Counted | None:
    """None where no line of C or C++ changed."""
    code = [each for each in changed if c_text.is_c(each.name) and (each.written or each.removals)]
    if not code:
        return None
    texts = {name: text_of(file) for name, file in tree.files.items() if c_text.is_c(name)}
    includers = _includers(texts)
    files, affected = {each.name for each in code}, set[str]()
    for each in code:
        dependents = _with_includers(each.name, includers)
        affected |= dependents
        if len(dependents) > 1 and (names := _names_defined(each)):
            use = re.compile(rf"\b(?:{'|'.join(sorted(names))})\b")
            files |= {name for name in dependents if use.search(texts[name])}
    return Counted(tuple(sorted(files)), tuple(sorted(name for name in affected if name.endswith(UNITS))))


def _names_defined(file: ChangedFile) -> set[str]:
    code = file.code
    blocks = {line: code.block_after(line) for line in file.written}
    outside = [line for line, block in blocks.items() if line in code.directives or not (block and block.function)]
    statements = {code.statement(line) for line in outside}
    return {
        name for each in statements for name in c_text.names_defined_in(" ".join(code.lines[each.start : each.stop]))
    }


def _includers(texts: dict[str, str]) -> dict[str, set[str]]:
    """Without the build's search path, so a name that several folders have may mean any of them."""
    namesakes: dict[str, list[str]] = defaultdict(list)
    for name in texts:
        namesakes[posixpath.basename(name)].append(name)
    includers: dict[str, set[str]] = defaultdict(set)
    for name, text in texts.items():
        for written in _INCLUDE.findall(text):
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(name), written))
            for included in [beside] if beside in texts else namesakes[posixpath.basename(written)]:
                includers[included].add(name)
    return includers


def _with_includers(name: str, includers: dict[str, set[str]]) -> set[str]:
    found, waiting = {name}, [name]
    while waiting:
        new = includers[waiting.pop()] - found
        found |= new
        waiting += new
    return found
