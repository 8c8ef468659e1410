"""How many lines of llama.cpp's cache code do all scenarios and a search's conversations run?

python benchmarks/cache_coverage.py [FILE_FOR_THE_UNREACHED_LINES]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from mutants import SOURCE
from mutating import CACHE_FILES, lines_for_conversations

from turncheck.builds.counters import line_counts
from turncheck.builds.coverage import instrumentation
from turncheck.builds.coverage.changes import ChangedFile, text_of
from turncheck.engine import replay, selection, sides
from turncheck.engine.pool import for_each
from turncheck.errors import Unsupported
from turncheck.runtimes import registry
from turncheck.scenario import generator
from turncheck.scenario.schema import FAMILIES
from turncheck.settings import DEFAULT_SEARCH, Settings


def main(unreached=None):
    runtime = registry.create(None, Settings(engine="native"))
    subject = sides.read(SOURCE, runtime)
    tree = subject.source.tree
    texts = {name: text_of(tree.files[name]) for name in CACHE_FILES}
    counted = instrumentation.counted_for([ChangedFile(name, "", text) for name, text in texts.items()], tree)
    short = [each for each in selection.shipped_scenarios(runtime) if not selection.is_long(each)]
    scenarios = [
        *selection.of_features(runtime, None),
        *selection.on_families(short, FAMILIES, runtime.settings),
        *selection.report_scenarios(runtime),
        *generator.sample(1, DEFAULT_SEARCH, selection.space(runtime, False, FAMILIES, with_features=True)),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        runtime.prepare([False], Path(scratch))
        ready = sides.make_ready(replace(subject, counted=counted), runtime, Path(scratch), "target")
        with ready.counting() as (side, counters):

            def run_one(index):
                named = scenarios[index]
                try:
                    with runtime.serve(side.target, named.scenario, Path(tempfile.mkdtemp(dir=scratch))) as server:
                        replay.run(named.name, named.scenario, runtime.name, server, cold=False)
                except Unsupported:
                    pass

            for_each(run_one, len(scenarios), runtime.workers())
            counts = line_counts(ready.notes, counters, None)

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
