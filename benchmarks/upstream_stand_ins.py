"""A pytest plugin for llama.cpp's server tests: generated models take the place of those that they would download.

A test that asserts the text or the token counts of upstream's own model then fails, with a patch and without one.
"""

from pathlib import Path

import utils

from turncheck.runtimes.llama_cpp.models import accessories, generated, real_vocabulary
from turncheck.system import digests

FAMILIES = {"tinygemma3": "sliding", "tinyLFM3": "hybrid-sliding"}
VOCABULARY = Path(utils.__file__).resolve().parents[3] / "models/ggml-vocab-llama-spm.gguf"
_start = utils.ServerProcess.start


def stand_in(repository):
    family = next((family for name, family in FAMILIES.items() if name in repository), None)
    if not family:
        return accessories.changed(generated.path("attention"), [accessories.talkative])
    # These tests' prompts would not fit their context with a token for each byte.
    return generated.path(family, lambda: real_vocabulary.lexicon_of(VOCABULARY), [digests.of_file(VOCABULARY)])


def start(server, *args, **options):
    if server.model_hf_repo:
        server.model_file, server.model_hf_repo, server.model_hf_file = str(stand_in(server.model_hf_repo)), None, None
    if server.model_draft_hf_repo:
        server.model_draft, server.model_draft_hf_repo = server.model_file, None
    server.n_threads = 1
    _start(server, *args, **options)


utils.ServerProcess.start = start
utils.ServerPreset.load_all = staticmethod(lambda: None)
