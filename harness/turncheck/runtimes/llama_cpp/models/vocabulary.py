"""One token for each byte, so that a length in characters is a length in tokens."""

from pathlib import Path

CHAT_TEMPLATE = Path(__file__).with_name("chat_template.jinja")


def byte_tokens() -> list[str]:
    """Byte-level BPE spells each unprintable byte with a code point from 256 up."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


NEWLINE = byte_tokens()[ord("\n")]
BLANK_LINE = NEWLINE * 2  # the one merge
