"""Keyword evidence: BM25 over words in any script."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Self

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
    return list(chain.from_iterable(map(_terms_of_word, text.split())))


@lru_cache(maxsize=1 << 17)
def _terms_of_word(text: str) -> tuple[str, ...]:
    found: list[str] = []
    for run, word in _TERM.findall(name_words(unicodedata.normalize("NFKC", text))):
        if run:
            found += [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        elif stem := _stem(word):
            found.append(stem)
    return tuple(found)


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str | None:
    from bm25s.stopwords import STOPWORDS_EN
    from Stemmer import Stemmer

    # A stemmer must not be shared between threads, and costs under a microsecond to make.
    return None if word in STOPWORDS_EN else str(Stemmer("english", 0).stemWord(word))


class KeywordIndex:
    """BM25 over a fixed list of documents: a sparse matrix of weights, with a column a term."""

    def __init__(
        self, size: int, vocabulary: Sequence[str], starts: NDArray[Any], documents: NDArray[Any], weights: NDArray[Any]
    ) -> None:
        self._size = size
        self.columns = {term: column for column, term in enumerate(vocabulary)}
        self.starts, self.documents, self.weights = starts, documents, weights

    @classmethod
    def of(cls, documents: Sequence[str]) -> Self:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets DEBUG, which Prefect's handler would print.
        bm25 = bm25s.BM25()
        # The filler keeps the vocabulary from being empty; no text yields it as a term.
        bm25.index([terms(text) or ["_"] for text in documents], create_empty_token=False, show_progress=False)
        vocabulary = sorted(bm25.vocab_dict, key=bm25.vocab_dict.get)
        return cls(len(documents), vocabulary, *(bm25.scores[part] for part in ("indptr", "indices", "data")))

    def scores(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """The raw BM25 score of each document for each text: 0 where they share no term."""
        scores = np.zeros((len(texts), self._size), np.float32)
        for row, text in zip(scores, texts, strict=True):
            for term in dict.fromkeys(terms(text)):
                if (column := self.columns.get(term)) is not None:
                    span = slice(*self.starts[column : column + 2])
                    row[self.documents[span]] += self.weights[span]
        return scores
