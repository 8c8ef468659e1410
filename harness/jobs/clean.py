"""`clean`: removes what turncheck put in the cache, whose folder may hold others' files too."""

from harness.host import containers
from harness.runs import contents
from harness.storage import cache_entries, paths


def cache_size() -> int:
    root = paths.cache_root()
    ours = [*cache_entries.entries(root), *cache_entries.drafts(root), *contents.written_in_cache(root / "runs")]
    return sum(map(cache_entries.size_of, ours))


def clean(*, runs: bool, images: bool) -> tuple[int, int]:
    """Returns the bytes and the images that were removed."""
    root, before = paths.cache_root(), cache_size()
    if (root / paths.MARKER).exists():
        with paths.cache_to_itself():
            for entry in [*cache_entries.drafts(root), *cache_entries.entries(root)]:
                cache_entries.remove(entry)
                paths.remove_empty_parents(entry, root)
            for file in list(contents.written_in_cache(root / "runs")) if runs else ():
                file.unlink()
                paths.remove_empty_parents(file, root)
    return before - cache_size(), containers.remove_images("turncheck-build", "turncheck-toolchain") if images else 0
