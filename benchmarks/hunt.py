"""Searches more widely than `fuzz`, shrinks nothing, and keeps every conversation that fails.

python benchmarks/hunt.py TARGET SEED REQUESTS FOLDER [FAMILY...]

It uses all families, and gives two conversations in three more features and often a second theme. A few get one of the
newest source's chat templates. `turncheck run` runs what it keeps; for a template, give it the source.
"""

import os
import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from mutants import SOURCE
from pydantic import ValidationError

from turncheck.checks.registry import judge
from turncheck.engine import replay, selection, sides
from turncheck.errors import Unsupported
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.models.families import FAMILIES
from turncheck.runtimes.llama_cpp.templates.files import in_tree
from turncheck.runtimes.target import Target
from turncheck.scenario import files, generator
from turncheck.settings import Settings

TEMPLATE_SHARE = 0.08


def widened(seed, space):
    for number, outline in enumerate(generator.outlines(seed)):
        dice, more = generator.Dice(f"wide {seed} {number}"), {}
        if dice(False, True, True):
            more["themes"] = outline.themes + [dice.new_seed()] * dice(0, 1)
            more["features"] = outline.features + [dice.new_seed() for _ in range(dice(1, 2))]
        try:
            yield generator.written(outline.model_copy(update=more), space)
        except ValidationError:
            continue


def main(target, seed, most, root, families):
    runtime = registry.create(None, Settings(timeout=900))
    root.mkdir(parents=True)
    runtime.prepare([False], root)
    source = sides.read_source(SOURCE, runtime)
    target, templates = replace(Target.parse(target), source=source), sorted(in_tree(source.tree))
    requests = 0
    for number, drawn in enumerate(widened(seed, selection.space(runtime, False, families, with_features=True))):
        dice, folder = random.Random(f"{seed} {number}"), root / str(number)
        template = dice.choice(templates) if dice.random() < TEMPLATE_SHARE else None
        scenario = drawn.model_copy(update={"template": template})
        folder.mkdir()
        (folder / "scenario.yaml").write_text(files.dump(scenario), encoding="utf-8")
        failed = set()
        try:
            with runtime.serve(target, scenario, folder) as server:
                history = replay.run(str(number), scenario, runtime.name, server)
        except Unsupported:
            pass
        else:
            requests += sum(turn.response is not None for turn in history.turns)
            failed = {f"{each.check}/{each.code}" for each in judge(history) if each.status == "fail"}
        if failed:
            print(folder, scenario.model, *sorted(failed), flush=True)
        else:
            shutil.rmtree(folder)
        if requests >= most:
            print(f"{requests:,} requests in {number + 1:,} conversations, {sum(os.times()[:4]):.0f} s of CPU time")
            return


if __name__ == "__main__":
    target, seed, most, root, *families = sys.argv[1:]
    main(target, int(seed), int(most), Path(root), families or list(FAMILIES))
