"""Keyword evidence: BM25 over words in any script."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
"""Thai, Japanese, Chinese and Korean, where spaces do not mark off the stem of a word."""
_TERM = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_NAME_BREAK = re.compile(r"[_\-./\s]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def name_words(name: str) -> str:
    """An identifier as words: `getHTTPStatus` and `get_http_status` both give `get http status`."""
    return _NAME_BREAK.sub(" ", name).strip().lower()


def terms(text: str) -> list[str]:
    """The terms by which a text is found: stems of words, and pairs of characters where there are no spaces."""
    found: list[str] = []
    for run, word in _TERM.findall(name_words(unicodedata.normalize("NFKC", text))):
        if run:
            found += [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        elif stem := _stem(word):
            found.append(stem)
    return found


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str | None:
    from bm25s.stopwords import STOPWORDS_EN
    from Stemmer import Stemmer

    # A stemmer must not be shared between threads, and costs under a microsecond to make.
    return None if word in STOPWORDS_EN else str(Stemmer("english", 0).stemWord(word))


class KeywordIndex:
    """BM25 over a fixed list of documents."""

    def __init__(self, documents: Sequence[str]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets DEBUG, which Prefect's handler would print.
        self._size = len(documents)
        self._bm25 = bm25s.BM25()
        # The filler keeps the vocabulary from being empty; no text yields it as a term.
        self._bm25.index([terms(document) or ["_"] for document in documents], show_progress=False)

    def scores(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """The raw BM25 score of each document for each text: 0 where they share no term."""
        scores = np.zeros((len(texts), self._size), np.float32)
        for row, text in enumerate(texts):
            if found := list(dict.fromkeys(terms(text))):
                scores[row] = self._bm25.get_scores(found)
        return scores
