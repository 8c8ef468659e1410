"""How many mechanical faults in the cache code does a default `verify` call `regressed`?

    python benchmarks/mutants.py SEED COUNT [NUMBER...]

One build holds all mutants. For each, this runs what `verify` would plan for its one-line diff, and then drawn
conversations, which unlike those of `verify` are not chosen for it. Conversations that never run the line are left out,
since they cannot differ, and the unchanged side is run once for all mutants.
"""

import collections
import itertools
import shutil
import sys
import tempfile
import time
from pathlib import Path

import mutating

import turncheck
from turncheck.builds import sources
from turncheck.builds.coverage.changes import ChangedFile, text_of
from turncheck.checks.verdict import compare
from turncheck.commands import verify
from turncheck.engine import replay, selection
from turncheck.engine.pool import in_order
from turncheck.engine.relevance import Relevance
from turncheck.engine.sides import Side
from turncheck.engine.trial import run_changed_side
from turncheck.errors import TurncheckError, Unsupported
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.runtimes.target import Target
from turncheck.settings import DEFAULT_ALLOWANCE, DEFAULT_SEARCH, Settings
from turncheck.store.record import SideRecord

SOURCE = "pypi:llama-cpp-python==0.3.38"
TIMEOUT = 30


class Bench:
    def __init__(self, scratch, texts, mutants):
        self.scratch, self.texts, self.mutants = scratch, texts, mutants
        (scratch / "mutants.patch").write_text(mutating.patch_with_switches(texts, mutants))
        self.server = shutil.copy(turncheck.build(SOURCE, [scratch / "mutants.patch"], engine="native").target, scratch)
        (scratch / "none.patch").write_text("--- /dev/null\n+++ b/notes.txt\n@@ -0,0 +1 @@\n+No code.\n")
        change = verify.Change(source=SOURCE, patches=[scratch / "none.patch"])
        self.plan = verify.plan_case(1, None, change, Settings(seeds=[1], timeout=TIMEOUT), scratch / "tree")
        self.runtime = self.plan.runtime
        self.runtime.prepare([False], scratch)
        drawn = selection.candidates(self.plan.search, self.runtime.settings)
        self.drawn = list(itertools.islice(drawn, DEFAULT_SEARCH))
        of_any_file = Relevance(self.runtime, [ChangedFile(name, "", text) for name, text in texts.items()])
        offered = [*selection.of_features(self.runtime, of_any_file), *self.plan.scenarios, *self.drawn]
        every = {each.name: each for each in offered}
        self.unchanged = dict(zip(every, in_order(self.play_unchanged, every.values(), 3, 6), strict=True))

    def play_unchanged(self, named):
        """Its history, the mutants whose lines it runs, and how long it took."""
        folder, start = Path(tempfile.mkdtemp(dir=self.scratch)), time.monotonic()
        try:
            with self.runtime.serve(Target.parse(self.server), named.scenario, folder) as server:
                history = replay.run(named.name, named.scenario, self.runtime.name, server)
        except Unsupported:
            return None, set(), 0
        reached = set(map(int, (folder / "reached").read_text().split())) if (folder / "reached").exists() else set()
        return history, reached, time.monotonic() - start

    def scenarios_for(self, number):
        mutant = self.mutants[number]
        lines = self.texts[mutant.file].split("\n")
        lines[mutant.line - 1] = mutant.faulty
        changed = ChangedFile(mutant.file, self.texts[mutant.file], "\n".join(lines))
        chosen = selection.of_features(self.runtime, Relevance(self.runtime, [changed]))

        def reaching(scenarios):
            return list({each.name: each for each in scenarios if number in self.unchanged[each.name][1]}.values())

        planned = reaching([*chosen, *self.plan.scenarios, *self.drawn])
        return sorted(planned, key=lambda each: self.unchanged[each.name][2] > 2)

    def verdict(self, number):
        script = self.scratch / f"mutant-{number}"
        script.write_text(f'#!/bin/sh\nMUTANT={number} exec "{self.server}" "$@"\n')
        script.chmod(0o755)
        side = Side(self.runtime, Target.parse(str(script)), SideRecord(target=str(script)), only_code_differs=True)
        scenarios = self.scenarios_for(number)
        verdict = (
            ("unaffected", f"in {len(scenarios)} scenarios") if scenarios else ("inconclusive", "its line never ran")
        )
        for named in scenarios:
            before = self.unchanged[named.name][0]
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                try:
                    after = run_changed_side(before, side, named.scenario, Path(folder)).history
                except TurncheckError as error:
                    verdict = "inconclusive", f"{named.name}: {error}"
                    continue
            result = compare([(before, after)], DEFAULT_ALLOWANCE, {})
            if result.regressed:
                return "regressed", f"{result.regressed[0].check}/{result.regressed[0].code} in {named.name}"
            for each in [*result.differences, *result.lost][:1]:
                verdict = "inconclusive", f"{each.check} in {named.name}: {each.message[:160]}"
        return verdict


def main(seed, count, *only):
    tree = sources.read(SOURCE, UPSTREAM).tree
    texts = {name: text_of(tree.files[name]) for name in mutating.CACHE_FILES}
    mutants, verdicts = mutating.sample(texts, seed, count), collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        bench, numbers = Bench(Path(scratch), texts, mutants), only or range(count)
        for number, (verdict, why) in zip(numbers, in_order(bench.verdict, numbers, 3, count), strict=True):
            each = mutants[number]
            original = texts[each.file].split("\n")[each.line - 1].strip()
            print(number, f"{each.file}:{each.line}", each.kind, original, verdict, why, sep="\t", flush=True)
            verdicts[verdict] += 1
    print(dict(verdicts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
