"""How many lines of llama.cpp's cache code do all scenarios and a search's conversations run?

python benchmarks/cache_coverage.py [FILE_FOR_THE_UNREACHED_LINES]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from mutants import SOURCE
from mutating import CACHE_FILES, lines_for_conversations

from harness import replay, runtimes
from harness.coverage import gcov, instrumenting
from harness.coverage.changes import ChangedFile, text_of
from harness.errors import Unplayable
from harness.jobs import planning, reaching, selection, subjects
from harness.jobs.contenders import Contender
from harness.jobs.pool import for_each
from harness.scenario import strategies
from harness.scenario.schema import FAMILIES
from harness.settings import DEFAULT_SEARCH, Settings


def main(unreached=None):
    runtime = runtimes.create(None, Settings(engine="native"))
    subject = subjects.read(SOURCE, runtime)
    tree = subject.source.tree
    texts = {name: text_of(tree.files[name]) for name in CACHE_FILES}
    counted = instrumenting.counted_for([ChangedFile(name, "", text) for name, text in texts.items()], tree)
    short = [each for each in planning.shipped_scenarios(runtime) if not planning.is_long(each)]
    scenarios = [
        *selection.for_change(runtime, None).chosen,
        *planning.on_families(short, FAMILIES, runtime.settings),
        *planning.report_scenarios(runtime),
        *strategies.sample(1, DEFAULT_SEARCH, planning.space(runtime, False, FAMILIES, with_features=True)),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        runtime.prepare([False], Path(scratch))
        ready = subjects.make_ready(replace(subject, counted=counted), runtime, Path(scratch), "target")
        with reaching.counting(Contender(runtime, ready.target)) as (side, counters):

            def play(index):
                named = scenarios[index]
                try:
                    with runtime.serve(side.target, named.scenario, Path(tempfile.mkdtemp(dir=scratch))) as server:
                        replay.play(named.name, named.scenario, runtime.name, server, cold=False)
                except Unplayable:
                    pass

            for_each(play, len(scenarios), runtime.workers())
            counts = gcov.line_counts(ready.notes, counters, None)

    lines = [(name, line, count) for name in CACHE_FILES for line, count in sorted(counts[name].items())]
    of_conversations = {name: lines_for_conversations(name, texts[name]) for name in CACHE_FILES}
    relevant = [each for each in lines if each[1] in of_conversations[each[0]]]
    rows = {name: [each for each in lines if each[0] == name] for name in CACHE_FILES}
    for label, part in (rows | {"All nine": lines, "Without speech, embeddings and the like": relevant}).items():
        ran = sum(count > 0 for _, _, count in part)
        print(f"| {label} | {ran / len(part):.0%} ({ran:,} of {len(part):,}) |")
    if unreached:
        code = {name: text.split("\n") for name, text in texts.items()}
        listed = [f"{name}:{line} {code[name][line - 1].strip()}\n" for name, line, count in relevant if not count]
        Path(unreached).write_text("".join(listed))


if __name__ == "__main__":
    main(*sys.argv[1:])
