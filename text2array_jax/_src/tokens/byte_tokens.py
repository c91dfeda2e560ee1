"""The ways in which vocabularies write bytes."""

import re

# A byte-level vocabulary writes a visible Latin-1 byte as itself, and numbers the rest from U+0100.
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_TOKEN = {byte: 0x100 + number for number, byte in enumerate(_INVISIBLE)}
_TO_BYTE = {character: byte for byte, character in _TO_TOKEN.items()}
_FALLBACK = re.compile("<0x([0-9A-F]{2})>")


def as_byte_tokens(text: str) -> str:
    """The UTF-8 of ``text``, each byte as the character with its number."""
    return text.encode("utf-8", "surrogatepass").decode("latin-1")


def to_byte_level(data: bytes) -> str:
    """``b" the"`` -> ``"Ġthe"``."""
    return data.decode("latin-1").translate(_TO_TOKEN)


def from_byte_level(token: str) -> bytes:
    """``"Ġthe"`` -> ``b" the"``."""
    return token.translate(_TO_BYTE).encode("latin-1", "replace")


def from_piece(token: str, space: str = "▁") -> bytes:
    """``"▁the"`` -> ``b" the"``, and ``"<0xC3>"`` -> that one byte."""
    fallback = _FALLBACK.fullmatch(token)
    return bytes.fromhex(fallback[1]) if fallback else token.replace(space, " ").encode()
