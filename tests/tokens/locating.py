"""A Text's steps from raw texts to ids, and from there to offsets."""

import functools

from text2array_jax._src.core.ragged import Ragged
from text2array_jax._src.tokens.counting import VocabOptions
from text2array_jax._src.tokens.hashed import Hashed
from text2array_jax._src.tokens.lexicon import Lexicon
from text2array_jax._src.tokens.normalizers import Normalizer
from text2array_jax._src.tokens.offsets import Locator
from text2array_jax._src.tokens.splitters import Tokenizers

where = "sample {}".format


def encoded(tokenizer, texts, normalize=None, lower=False, levels=()):
    """The ids of each text, and a function that gives their offsets. `levels` nest the texts."""
    tokenizers, normalizer = Tokenizers.of(tokenizer), Normalizer.of(normalize, lower)
    encoder = (tokenizers.id_tokenizer or Hashed(99))._encoder("x", VocabOptions(), None)
    nesting = len(levels)
    tokens, levels = tokenizers.split(texts, levels, normalizer, Lexicon(), "x", where)
    if tokenizers.splits_words:
        firsts = [at for at in levels[-1] if at < len(tokens.codes)] if levels else None
        ids = encoder.encode(tokens.tolist(), where, firsts)
    else:
        ids = encoder.encode(tokens.distinct, where, None).take(tokens.codes)
    ids = Ragged(ids.values, (*levels[nesting:], *ids.offsets))
    locator = Locator("x", encoder, tokenizers, normalizer)
    locate = functools.partial(locator.offsets, texts, tokens, ids, where)
    return Ragged(ids.values, (ids.bounds(),)), locate


def offsets_of(tokenizer, texts, **options):
    """For each text, the `[start, end]` of each id."""
    rows, locate = encoded(tokenizer, texts, **options)
    offsets = locate()
    assert offsets.shape == (len(rows.values), 2)
    return Ragged(offsets, rows.offsets).tolist()
