import io
import tarfile
from dataclasses import replace

import pytest
from support import commit, git, write

from turncheck.builds import pypi, sources
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM, vocabularies_in

pytestmark = pytest.mark.usefixtures("own_cache")


def contents(source):
    return {name: file.path.read_text() for name, file in source.tree.files.items()}


def upstream(remote):
    return replace(UPSTREAM, repository=str(remote))


@pytest.fixture
def remote(tmp_path):
    folder = tmp_path / "a remote"
    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    commit(folder, {"file": "first"})
    git(folder, "tag", "--annotate", "--message=v1", "v1")
    git(folder, "checkout", "-b", "topic/x")
    git(folder, "update-ref", "refs/pull/7/head", commit(folder, {"file": "proposed"}))
    git(folder, "checkout", "main")
    commit(folder, {"file": "moved on"})
    return folder


@pytest.mark.quick
def test_a_directory_includes_uncommitted_work_and_leaves_out_what_is_no_source(remote, tmp_path):
    write(remote, {"file": "edited", "new": "untracked", "build/CMakeCache.txt": "", "build/x": "", "m.gguf": ""})
    (remote / "outside").symlink_to(write(tmp_path, {"secret": "s"}) / "secret")
    assert contents(sources.read(str(remote), UPSTREAM)) == {"file": "edited", "new": "untracked"}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("ref", "text"), [("", "moved on"), ("@v1", "first"), ("@topic/x", "proposed"), ("@main~1", "first")]
)
def test_a_git_ref(remote, ref, text):
    assert contents(sources.read(f"git+file://{remote}{ref}", UPSTREAM)) == {"file": text}


@pytest.mark.quick
def test_a_short_hash_and_a_branch_that_moved(remote):
    short = git(remote, "rev-parse", "--short", "v1^{commit}")
    assert contents(sources.read(f"git+{remote}@{short}", UPSTREAM)) == {"file": "first"}
    earlier = sources.read(f"git+{remote}@main", UPSTREAM)
    commit(remote, {"file": "newest"})
    assert contents(sources.read(f"git+{remote}@main", UPSTREAM)) == {"file": "newest"}
    assert contents(sources.read(earlier.name, UPSTREAM)) == {"file": "moved on"}


@pytest.mark.quick
def test_a_pull_request_is_compared_with_its_merge_base(remote):
    base, head = sources.pull_request(7, upstream(remote))
    assert (contents(base), contents(head)) == ({"file": "first"}, {"file": "proposed"})
    assert head.untrusted_against is base
    assert sources.read("pr:7", upstream(remote)).name == head.name


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        ("pr:8", BadInput, "has no pull request 8"),
        ("pr:x", BadInput, "expected pr:NUMBER"),
        ("git+{remote}@nope", BadInput, "no branch, tag or commit named nope"),
        ("git+{remote}@--upload-pack=false", BadInput, "no branch, tag or commit"),
        ("git+{remote}/absent@main", BrokenEnvironment, "git fetch failed"),
        ("pypi:requests==2", BadInput, "expected pypi:llama-cpp-python"),
        ("no/such/folder", BadInput, "not a source"),
        ("pypi:llama-cpp-python==0.3.21#sha256=" + "0" * 64, BrokenEnvironment, "checksum is not the pinned one"),
    ],
)
def test_a_source_that_cannot_be_had(remote, spec, error, message):
    with pytest.raises(error, match=message):
        sources.read(spec.format(remote=remote), upstream(remote))


@pytest.mark.quick
def test_an_archive_cannot_write_outside_its_tree(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("x/vendor/llama.cpp/../escape"), io.BytesIO())
    with pytest.raises(BrokenEnvironment, match="leaves its tree"):
        pypi.unpack(tmp_path / "a.tar", "vendor/llama.cpp", None, tmp_path)
    assert not (tmp_path / "escape").exists()


@pytest.mark.quick
def test_a_runtime_without_a_package_has_no_pypi_source():
    with pytest.raises(BadInput, match="expected a directory, git\\+URL@REF or pr:NUMBER"):
        sources.read("pypi:llama-cpp-python==0.3.21", sources.Upstream())


@pytest.mark.quick
def test_the_commit_of_each_kind_of_source(tmp_path):
    def commit_of(spec):
        return sources.read(str(spec), UPSTREAM).commit

    folder = write(tmp_path / "source", {"inner/file": ""})
    assert commit_of(folder) is None
    git(folder, "init")
    assert commit_of(folder) is None
    head = commit(folder)
    assert (commit_of(folder), commit_of(f"git+{folder}"), commit_of(folder / "inner")) == (head, head, None)


@pytest.mark.quick
@pytest.mark.parametrize("form", ["{}", "git+{}"])
def test_vocabularies_are_kept_beside_the_tree(remote, tmp_path, form):
    write(remote, {"models/ggml-vocab-a.b.gguf": "tokens", "models/weights.gguf": ""})
    (remote / "models/ggml-vocab-link.gguf").symlink_to(write(tmp_path, {"secret": "s"}) / "secret")
    commit(remote)
    source = sources.read(form.format(remote), UPSTREAM)
    assert {name: file.read_text() for name, file in vocabularies_in(source).items()} == {"a.b": "tokens"}
    assert contents(source).keys() == {"file"}
