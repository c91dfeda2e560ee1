"""Which encoding a file has, if it is text at all."""

import codecs
import re

from text2array_jax._src.core.messages import message

#: What a warning calls each of the encodings that are not Unicode.
OLDER_ENCODINGS = {
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "gb18030": "GB18030",
    "cp932": "Shift JIS",
}
#: UTF-32 comes before UTF-16, whose little-endian mark is the start of its own.
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_TOKEN_IDS = "an array, not text: open token ids with Dataset.from_tokens"
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file: save it as CSV or plain text",
    rb"\x93NUMPY": _TOKEN_IDS,
    rb"%PDF-\d": "a PDF: extract its text first",
    rb"(?s).{257}ustar(\x00|  \x00)": "a tar archive: unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer: fetch the data with git lfs pull",
}


def encoding_of_head(path: str, head: bytes, given: str | None) -> str | None:
    """The encoding that is given, or that must be known before lines can be cut, if any."""
    if kinds := [kind for magic, kind in _NOT_TEXT.items() if re.match(magic, head)]:
        raise ValueError(f"{path} is {kinds[0]}")
    given = given and given.removesuffix("-sig")
    if marked := next((name for name in _UNICODE if head.startswith("\ufeff".encode(name))), None):
        if given and not marked.startswith(given):
            problem = f"{path} starts with the byte-order mark of {marked}, so is not {given}"
            raise ValueError(message("{}: leave {encoding} out", problem))
        return marked
    if given in ("utf-16", "utf-32"):
        return f"{given}-be" if head.startswith(b"\0") else f"{given}-le"
    if given:
        return given
    start = head[:4096]
    wides = _UNICODE[1:] if b"\0" in start else ()
    wide = next((name for name in wides if _zeros_fit(start, name)), None)
    controls = len(re.findall(r"[\x01-\x07\x0e-\x19]", start.decode(wide or "latin-1", "replace")))
    if path.lower().endswith(".bin") and (b"\0" in head or controls):
        raise ValueError(f"{path} is {_TOKEN_IDS}")
    if controls > max(8, len(start) / 32):
        raise ValueError(message("{} does not look like text: if it is, set {encoding}", path))
    return wide


def _zeros_fit(start: bytes, name: str) -> bool:
    """Whether zeros fall on the high bytes of UTF-16 or -32. chardet misses JSON and CoNLL-U."""
    size = len("a".encode(name))
    low, *high = [start[i::size].count(0) for i in range(size)][:: -1 if "be" in name else 1]
    characters = len(start) / size
    fit = high[-1] > max(1, 4 * low, characters / 8) and (size == 2 or high[1] > characters / 2)
    # Stray zeros in UTF-8 text can fall the same way, but not beside its line ends.
    line_ends = start.decode(name, "replace").count("\n") if fit else 0
    return fit and (high[-1] > 64 or line_ends * 2 >= start.count(b"\n"))


def around_non_ascii(data: bytes) -> bytes:
    """``data`` without the middle of each long run of ASCII, which would drown out the rest."""
    return re.sub(rb"([\0-\x7f]{40})[\0-\x7f]+([\0-\x7f]{40})", rb"\1\2", data)


def encoding_of_excerpt(excerpt: bytes) -> str:
    """The encoding of bytes that are not all ASCII: UTF-8, or one of ``OLDER_ENCODINGS``."""
    if _is_mostly_utf8(excerpt):
        return "utf-8"
    import chardet

    lines = b"\n" + excerpt  # or chardet takes a leading "BM" for an image
    found = chardet.detect(lines, include_encodings=list(OLDER_ENCODINGS))["encoding"]
    # Western text is always read as Windows-1252, because chardet takes "£5" for Cyrillic.
    other_script = any(len(set(word)) > 4 for word in re.findall(rb"[\x80-\xff]{6,}", lines))
    if not other_script and "\ufffd" not in lines.decode("cp1252", "replace"):
        return "cp1252"
    return codecs.lookup(found or "utf-8").name


def _is_mostly_utf8(excerpt: bytes) -> bool:
    """Whether two characters that are not ASCII decode as UTF-8 for each byte that does not.

    In the older encodings few bytes do so by chance, so such text is UTF-8 with stray bytes in it.
    """
    text = excerpt.decode("utf-8", "ignore")
    stray_bytes = len(excerpt) - len(text.encode())
    return sum(not character.isascii() for character in text) >= 2 * stray_bytes
