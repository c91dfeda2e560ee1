"""Which encoding a file has, if it is text at all."""

import codecs
import re

from text2array_jax._src.readers.options import message

#: What ``chardet`` may choose instead of UTF-8, and what a warning calls each.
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
_CONTROLS = re.compile(r"[\x01-\x07\x0e-\x19]")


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
    found = _encoding_by_zeros(start)
    controls = len(_CONTROLS.findall(start.decode(found or "latin-1", "replace")))
    if path.lower().endswith(".bin") and (b"\0" in head or controls):
        raise ValueError(f"{path} is {_TOKEN_IDS}")
    if controls > max(8, len(start) / 32):
        raise ValueError(message("{} does not look like text: if it is, set {encoding}", path))
    return found


def _encoding_by_zeros(start: bytes) -> str | None:
    """UTF-16 or UTF-32, if zeros fall on the high bytes. chardet errs both ways on short files."""
    for name, size in (("utf-32-le", 4), ("utf-32-be", 4), ("utf-16-le", 2), ("utf-16-be", 2)):
        zeros = [start[i::size].count(0) for i in range(size)]  # from the lowest byte up
        if name.endswith("be"):
            zeros.reverse()
        characters = len(start) / size
        high_is_zero = zeros[-1] > max(1, 4 * zeros[0], characters / 8)
        if not high_is_zero or (size == 4 and zeros[2] <= characters / 2):
            continue
        # Stray zeros in UTF-8 text can fall the same way, but not beside its line ends.
        if zeros[-1] > 64 or start.decode(name, "replace").count("\n") * 2 >= start.count(b"\n"):
            return name
    return None


def encoding_of_block(data: bytes) -> str:
    """The encoding of bytes that are not valid UTF-8, which is "utf-8" if they are just damaged."""
    import chardet

    data = b"\n" + data  # or text that starts "BM" would pass for an image
    found = chardet.detect(data, max_bytes=len(data), include_encodings=["utf-8", *OLDER_ENCODINGS])
    encoding = codecs.lookup(found["encoding"] or "utf-8").name
    if encoding not in OLDER_ENCODINGS:
        return "utf-8"
    return "cp1252" if _could_be_western(data) else encoding


def _could_be_western(data: bytes) -> bool:
    """Whether ``data`` is valid Windows-1252, and has no word of another script.

    Release 0.1 read such text so, while chardet may take a lone ``£`` or ``à`` for Cyrillic.
    """
    words = re.findall(rb"[\x80-\xff]{6,}", data)
    valid = "\ufffd" not in data.decode("cp1252", "replace")
    return valid and all(len(set(word)) <= 4 for word in words)


def keeps_ascii(encoding: str | None) -> bool:
    """Whether every byte under 128 is that ASCII character, so that bytes can be cut at one."""
    return encoding in (None, "utf-8", "ascii") or str(encoding).startswith(("iso8859", "cp125"))
