"""Reads a text file as logging tools and shells leave it: compressed or not, in UTF-8 or UTF-16."""

from collections.abc import Iterator
from functools import partial

import webencodings
from xopen import xopen

from turncheck.errors import BadInput

PIECE_BYTES = 1 << 18


def pieces(file: str, errors: str = "replace") -> Iterator[str]:
    """`file` may be - for standard input."""
    try:
        with xopen(file, "rb", threads=0) as opened:
            decoded, _ = webencodings.iter_decode(iter(partial(opened.read, PIECE_BYTES), b""), "utf-8", errors)
            yield from map(str, decoded)
    except UnicodeDecodeError:
        raise BadInput(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except Exception as error:  # each decompressor has error types of its own
        raise BadInput(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
