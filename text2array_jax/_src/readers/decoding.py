"""Telling a file's encoding, and reading bytes that turn out not to be UTF-8."""

import codecs
import re

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file: save it as CSV or plain text",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip, bz2 or xz",
    rb"%PDF-\d": "a PDF: extract its text first",
    rb"(?s).{257}ustar(\x00|  \x00)": "a tar archive: unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer: fetch the data with git lfs pull",
}
_CONTROLS = bytes([*range(1, 8), *range(14, 26)])
_LONG_NON_ASCII = re.compile(rb"[\x80-\xff]{6,}")


def detect_encoding(path: str, head: bytes, given: str | None) -> tuple[str | None, int]:
    """The encoding, and the size of the byte-order mark.

    An encoding of None stands for UTF-8 with Windows-1252 to fall back on.
    """
    for magic, kind in _NOT_TEXT.items():
        if re.match(magic, head):
            raise ValueError(f"{path} is {kind}")
    given = "utf-8" if given == "utf-8-sig" else given
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            if given not in (None, encoding, encoding[:6]):
                raise ValueError(
                    f"{path} starts with the byte-order mark of {encoding}, so is not {given}: "
                    "leave encoding= out"
                )
            return encoding, len(mark)
    if given in ("utf-16", "utf-32"):
        return f"{given}-be" if head.startswith(b"\0") else f"{given}-le", 0
    return given or _unmarked_encoding(path, head[:4096]), 0


def _unmarked_encoding(path: str, head: bytes) -> str | None:
    """Tell UTF-16 and UTF-32 by where their zero bytes fall."""
    for encoding, step in (("utf-32", 4), ("utf-16", 2)):
        for order, low, high in (("le", 0, step - 1), ("be", step - 1, 0)):
            lows, highs = head[low::step].count(0), head[high::step].count(0)
            wide = step == 2 or head[1::4].count(0) + head[2::4].count(0) > len(head) * 3 / 8
            if wide and highs > max(1, 4 * lows, len(head) / step / 8):
                # Stray zeros in UTF-8 text can fall the same way, but not around its line ends.
                name = f"{encoding}-{order}"
                if head.decode(name, "replace").count("\n") * 2 >= head.count(b"\n") or highs > 64:
                    return name
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if controls > max(8, len(head) / 32):
        raise ValueError(f"{path} does not look like text: if it is, set encoding=")
    return None


def keeps_ascii(encoding: str | None) -> bool:
    """Whether every byte under 128 is that ASCII character, so that bytes can be cut at one."""
    return encoding in (None, "utf-8", "ascii") or str(encoding).startswith(("iso8859", "cp125"))


def decode_western(line: bytes) -> str | None:
    """A line that is not UTF-8, as Windows-1252. None if it is likelier to be something else."""
    lenient = line.decode("utf-8", "replace")
    broken = lenient.count("\ufffd")
    sound = len(lenient) - len(lenient.encode("ascii", "ignore")) - broken
    other_script = any(len(set(run)) > 4 for run in _LONG_NON_ASCII.findall(line))
    if sound > broken or other_script:
        return None
    try:
        return line.decode("cp1252")
    except UnicodeDecodeError:
        return None
