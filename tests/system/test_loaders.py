"""YAML's merge keys and byte-order marks. The tests of scenario files cover the loader's other messages."""

import re

import pytest
import yaml
from support import write

from turncheck.builds.recipe import RecipeFile
from turncheck.errors import BadInput
from turncheck.system import loaders

pytestmark = pytest.mark.quick


def load(folder, text):
    return loaders.load(write(folder, {"recipe.yaml": text}) / "recipe.yaml", RecipeFile)


@pytest.mark.parametrize(
    "arguments",
    [
        "{<<: {A: a, B: b}, A: own}",
        "{A: own, <<: {A: a, B: b}}",
        "{<<: [{A: first}, {A: second, B: b}]}",
        "{<<: {<<: {A: a}, B: b}}",
    ],
)
def test_keys_are_merged_as_pyyaml_merges_them(tmp_path, arguments):
    assert load(tmp_path, f"version: 1\nbuild_args: {arguments}").build_args == yaml.safe_load(arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1\n<<: {incremantal: true}", ":2: incremantal: unknown key; did you mean `incremental`?"),
        ("version: 1\n<<: [{build_command: [make]}]", ":2: build_command: YAML takes the brackets for a list"),
        ("<<: {version: 2}", ":1: version: is '2'"),
        ("version: 1\nbuild_args: &a {<<: *a}", "nested deeper than the limit"),
        (
            "version: 1\na0: &a0 {}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(30)),
            "aliases included",
        ),
    ],
    ids=["key", "value", "version", "cycle", "size"],
)
def test_a_mistake_in_merged_keys_is_named(tmp_path, text, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        load(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark(tmp_path, encoding):
    assert load(tmp_path, "\ufeffversion: 1\r\nbuild_result: é\r\n".encode(encoding)).build_result == "é"
