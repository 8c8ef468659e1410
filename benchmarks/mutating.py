"""Mechanical one-line faults in llama.cpp's cache code, and a tree that holds many, each behind a switch."""

import difflib
import random
import re
from dataclasses import dataclass

CACHE_FILES = [
    *(f"tools/server/server-{name}.cpp" for name in ("context", "slot-sched", "chat", "common")),
    *(f"src/llama-kv-cache{name}.cpp" for name in ("", "-iswa")),
    *(f"src/llama-memory-{name}.cpp" for name in ("recurrent", "hybrid", "hybrid-iswa")),
]
# These files also serve speech, embeddings, the router and the like, which are not cache code.
ELSEWHERE = re.compile(
    r"(?i)tts|audio|speech|voice|realtime|transcri|asr|video|embedding|rerank|decision|systemone|infill|metrics|"
    r"mixed|progress|print_timings|breakdown|init_routes|get_res_|pipe|json_get|gen_\w+id|random_string|"
    r"pcm|subproc|router|server_role|_public|exec_path|reserve_stdout|inp_embd|add_embd|cli_input"
)
SWITCH = r"""
#include <cstdio>
#include <cstdlib>
// Says whether a mutant is switched on, and notes in the working folder that its line ran.
template <int number> static bool mutant() {
    static const bool is_on = [] {
        if (FILE * file = fopen("reached", "a")) { fprintf(file, "%d\n", number); fclose(file); }
        const char * chosen = getenv("MUTANT");
        return chosen && atoi(chosen) == number;
    }();
    return is_on;
}
"""
_HEADER = re.compile(r" {0,4}(?!if|for|while|switch|else|return)\w[\w:<>*&~, ]+\(.*")
_CONDITION = re.compile(r"(\s+(?:\} else )?(?:if|while) \()(.+)(\) \{)")
_LOOP = re.compile(r"(\s+for \([^;]+; )([^;]+)(;[^;]*\) \{)")
_STATEMENT = re.compile(r"(\s{4,})([a-z_](?:[\w.\[\]]|->)* *(?:\(.*\)|[-+|&]?= .+|\+\+|--);)")
_NEIGHBOUR = {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > "}


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    kind: str
    faulty: str  # the line as a patch would leave it
    switched: str  # the same behind a switch, for which @ON@ stands


def sample(texts, seed, count):
    every = [each for name in CACHE_FILES for each in _of_file(name, texts[name])]
    random.Random(seed).shuffle(every)
    return list({(each.file, each.line): each for each in every}.values())[:count]


def patch_with_switches(texts, mutants):
    patch = ""
    for name in CACHE_FILES:
        old = texts[name].splitlines(keepends=True)
        new = list(old)
        for number, each in enumerate(mutants):
            if each.file == name:
                new[each.line - 1] = each.switched.replace("@ON@", f"mutant<{number}>()") + "\n"
        new[:0] = SWITCH.lstrip().splitlines(keepends=True)
        patch += "".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"))
    return patch


def lines_for_conversations(name, text):
    """The numbers of the lines that neither name something of ELSEWHERE, nor lie in a function that does."""
    function, numbers = "", set()
    for number, line in enumerate(text.split("\n"), 1):
        code = _without_comment(line)
        # Only server-context.cpp defines its methods inside their classes.
        is_method = "context" in name and "init_routes" not in function
        if _HEADER.fullmatch(code) and not code.endswith(";") and (is_method or not code.startswith(" ")):
            function = code
        if not ELSEWHERE.search(function + code):
            numbers.add(number)
    return numbers


def _without_comment(line):
    return re.sub(r" *//[^\"]*$", "", line)


def _of_file(name, text):
    without_blocks = re.sub(r"(?s)/\*.*?\*/|#if 0.*?#e(?:ndif|lse)", lambda found: "\n" * found[0].count("\n"), text)
    relevant, previous = lines_for_conversations(name, text), ";"
    for number, (line, whole) in enumerate(zip(without_blocks.split("\n"), text.split("\n"), strict=True), 1):
        code = _without_comment(line)
        if line == whole and number in relevant and previous.endswith((";", "{", "}")):
            yield from (Mutant(name, number, *each) for each in _of_line(code))
        previous = code.strip() or previous


def _of_line(code):
    if found := _CONDITION.fullmatch(code) or _LOOP.fullmatch(code):
        before, condition, after = found.groups()
        if " = " in condition or "constexpr" in code or "debug" in condition or "trace" in condition:
            return
        changes = [("negated", f"!({condition})")] if "for (" not in before else []
        changes += [
            ("off by one", condition.replace(old, new, 1)) for old, new in _NEIGHBOUR.items() if old in condition
        ]
        for kind, other in changes:
            yield kind, before + other + after, f"{before}@ON@ ? bool({other}) : bool({condition}){after}"
    elif (found := _STATEMENT.fullmatch(code)) and not code.lstrip().startswith(("return", "assert", "static_")):
        yield "dropped", found[1] + ";", f"{found[1]}if (!@ON@) {{ {found[2]} }}"
    if (found := re.search(r" [-+] 1\b(?!\.)", code)) and '"' not in code and not re.search(r"[A-Z]_[A-Z]+\(", code):
        before, after = code[: found.start()], code[found.end() :]
        yield "off by one", before + after, f"{before}{found[0][:-1]}int(!@ON@){after}"
