"""Judges a patch to llama.cpp that a user's own recipe builds in a container: python benchmarks/own_recipe.py

The tests try recipes on small projects, because this takes a whole build of its own.
"""

import tempfile
from pathlib import Path

from measuring import PINNED

import turncheck
from turncheck.system import digests

ROOT = Path(__file__).resolve().parent.parent
OFF = " ".join(f"-D{each}=OFF" for each in ("BUILD_SHARED_LIBS", "GGML_NATIVE", "LLAMA_OPENSSL", "LLAMA_BUILD_WEBUI"))

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as exported:
        (case,) = turncheck.verify(
            source=PINNED,
            patches=[ROOT / "patches/hybrid-checkpoint/checkpoint-floor.patch"],
            scenarios=["short-chat"],
            engine="container",
            containerfile=ROOT / "containers/llama-cpp/Containerfile",
            build_args=[f"BASE_IMAGE={turncheck.Settings().base_image}"],
            build_command=f"cmake -B b -G Ninja -DCMAKE_BUILD_TYPE=None {OFF} && cmake --build b -t llama-server",
            build_result="b/bin/llama-server",
            incremental=True,
            export=exported,
        ).cases
        assert case.verdict == "fixed", case.verdict
        assert digests.of_file(Path(exported, "llama-server")) == case.record.sides["after"].sha256
    print("The patch is `fixed`, and the exported build is the one that was judged.")
