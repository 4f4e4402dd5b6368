"""Turns names and prose, in any script, into the terms that a keyword search compares."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

# Longer runs of letters are hashes or data, which have no stem.
_LONGEST_WORD = 40

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Thai, Lao, Burmese, Khmer and kana have no spaces. Korean has, but joins particles to its words.
_UNSPACED = f"\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\uac00-\ud7a3{_HAN}"
# `\w` leaves out the vowel signs of India's scripts.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_RUN = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
# Accents, and the vowel points of Hebrew and Arabic: people type a word with or without them.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|m|d|re|ve|ll)\b")
# get|User, S3|Bucket and HTTP|Server, but not the plural in URLs.
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z](?!s(?![a-z]))[a-z])")
_BESIDE_DIGITS = re.compile(r"[a-z]{3,}")
# English words that carry a sentence's grammar and not its topic.
_FILLER = """
    a about all also am an and any are as at be been being but by can could did do does don
    down for from had has have he her here him his how i if in into is it its just me might
    mine must my no not of off on or our out over please shall she should so some such than
    that the their them then there these they this those to up us very was we were what when
    where which who whom whose why will with would you your
"""
FILLER = frozenset(_FILLER.split())


def words(text: str) -> Iterator[str]:
    """The words of `text` in lower case. One such as `GitHub` comes in parts and also whole."""
    if not text.isascii():
        bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    for unspaced, spaced in _RUN.findall(_CONTRACTION.sub("", text)):
        yield from _pairs(unspaced) if unspaced else _parts(spaced)


def _pairs(run: str) -> list[str]:
    """Without a dictionary, overlapping pairs of characters stand in for words."""
    if len(run) == 1:
        return [run]
    return [*map("".join, pairwise(run)), *_IDEOGRAPH.findall(run)]


def _parts(word: str) -> list[str]:
    whole = word.casefold()
    if word.isalpha() and word[1:] == whole[1:]:
        return [whole]
    parts = [part.casefold() for part in _HUMP.split(word)]
    inner = [one for part in parts if not part.isalpha() for one in _BESIDE_DIGITS.findall(part)]
    return list(dict.fromkeys([*parts, *inner, whole]))


def stem(word: str) -> str:
    """What `file`, `files` and `filing` have in common."""
    return _english_stem(word) if word.isascii() and len(word) <= _LONGEST_WORD else word


@lru_cache(maxsize=65_536)
def _english_stem(word: str) -> str:
    import snowballstemmer  # type: ignore[import-untyped]

    # A stemmer holds state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def numeronym(word: str) -> str | None:
    """`k8s` for `kubernetes`. Only long words are shortened so."""
    return f"{word[0]}{len(word) - 2}{word[-1]}" if len(word) >= 9 and word.isalpha() else None
