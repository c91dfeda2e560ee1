"""Random numbers that are the same on every machine and in every release.

NumPy does not promise stable streams from its ``Generator`` methods, and a saved loader must
resume for ever. So numbers come from SplitMix64 (Steele, Lea and Flood, 2014): a bijective mix
of a counter, written here as integer array arithmetic.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray


def random_bits(count: int, *key: int | str) -> NDArray[np.uint64]:
    """``count`` distinct 64-bit numbers, decided by ``key``: a seed, an epoch, a purpose."""
    text = "/".join(map(str, key)).encode()
    bits = np.arange(count, dtype=np.uint64)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(int.from_bytes(hashlib.sha256(text).digest()[:8], "little"))
    for start in range(0, count, 1 << 15):  # in blocks that stay in the processor's cache
        block = bits[start : start + (1 << 15)]
        block ^= block >> np.uint64(30)
        block *= np.uint64(0xBF58476D1CE4E5B9)
        block ^= block >> np.uint64(27)
        block *= np.uint64(0x94D049BB133111EB)
        block ^= block >> np.uint64(31)
    return bits


def uniform(count: int, *key: int | str) -> NDArray[np.float64]:
    """``count`` numbers in [0, 1)."""
    return (random_bits(count, *key) >> np.uint64(11)) * 2.0**-53


def permutation(count: int, *key: int | str) -> NDArray[np.int64]:
    """A shuffle of ``range(count)``.

    Each index rides in the low bits of its own random number, so one in-place sort of distinct
    values does the work of an argsort, and no result depends on the sorting algorithm.
    """
    low = np.uint64((1 << count.bit_length()) - 1)
    bits = random_bits(count, *key)
    bits &= ~low
    bits |= np.arange(count, dtype=np.uint64)
    bits.sort()
    bits &= low
    return bits.view(np.int64)
