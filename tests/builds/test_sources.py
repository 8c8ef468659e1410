import io
import tarfile

import pytest
from support import commit, git, write

from turncheck.builds import pypi, sources
from turncheck.errors import BadInput, BrokenEnvironment

pytestmark = pytest.mark.usefixtures("own_cache")


def contents(source):
    return {name: file.path.read_text() for name, file in source.tree.files.items()}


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
    assert contents(sources.read(str(remote), "")) == {"file": "edited", "new": "untracked"}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("ref", "text"), [("", "moved on"), ("@v1", "first"), ("@topic/x", "proposed"), ("@main~1", "first")]
)
def test_a_git_ref(remote, ref, text):
    assert contents(sources.read(f"git+file://{remote}{ref}", "")) == {"file": text}


@pytest.mark.quick
def test_a_short_hash_and_a_branch_that_moved(remote):
    short = git(remote, "rev-parse", "--short", "v1^{commit}")
    assert contents(sources.read(f"git+{remote}@{short}", "")) == {"file": "first"}
    earlier = sources.read(f"git+{remote}@main", "")
    commit(remote, {"file": "newest"})
    assert contents(sources.read(f"git+{remote}@main", "")) == {"file": "newest"}
    assert contents(sources.read(earlier.name, "")) == {"file": "moved on"}


@pytest.mark.quick
def test_a_pull_request_is_compared_with_its_merge_base(remote):
    base, head = sources.pull_request(7, str(remote))
    assert (contents(base), contents(head)) == ({"file": "first"}, {"file": "proposed"})
    assert head.untrusted_against is base
    assert sources.read("pr:7", str(remote)).name == head.name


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
        sources.read(spec.format(remote=remote), str(remote))


@pytest.mark.quick
def test_an_archive_cannot_write_outside_its_tree(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("x/vendor/llama.cpp/../escape"), io.BytesIO())
    with pytest.raises(BrokenEnvironment, match="leaves its tree"):
        pypi.unpack(tmp_path / "a.tar", tmp_path / "tree")
    assert not (tmp_path / "escape").exists()
