"""`clean`: removes what turncheck put in the cache, whose folder may hold others' files too."""

from turncheck.store.folder import written_in_cache
from turncheck.system import cache, containers, paths


def cache_size() -> int:
    root = paths.cache_root()
    ours = [*cache.entries(root), *cache.drafts(root), *written_in_cache(root / "runs")]
    return sum(map(cache.size_of, ours))


def clean(*, runs: bool, images: bool) -> tuple[int, int]:
    """Returns the bytes and the images that were removed."""
    root, before = paths.cache_root(), cache_size()
    if (root / paths.MARKER).exists():
        with paths.cache_to_itself():
            for entry in [*cache.drafts(root), *cache.entries(root)]:
                cache.remove(entry)
                paths.remove_empty_parents(entry, root)
            for file in list(written_in_cache(root / "runs")) if runs else ():
                file.unlink()
                paths.remove_empty_parents(file, root)
    return before - cache_size(), containers.remove_images("turncheck-build", "turncheck-toolchain") if images else 0
