"""The encoder's tokenizer, with the place of each token in the text."""

import json
import re
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

Span = tuple[int, int]

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"(?:[^\W_{_HAN}]|[\u0300-\u036f])+|\S")
"""The words that BERT sees: runs of letters and digits, and each other character alone."""
_CHARACTERS_PER_TOKEN = 32
"""No real text needs more, so a huge one can be cut before it is tokenised."""


class WordPieces:
    """Works with tokenizers 1.0, which gives no offsets, and with 0.x, which transformers still installs."""

    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        # The file asks for every text to be padded and cut to 128 tokens.
        settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self.opening, self.closing, self.unknown = map(self._tokenizer.token_to_id, ("[CLS]", "[SEP]", "[UNK]"))

    def ids(self, text: str, limit: int) -> list[int]:
        """The first tokens of a text, without markers."""
        # The tokenizer refuses a lone surrogate, which JSON and command lines can both hold.
        text = text[: limit * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids[:limit])

    def with_spans(self, text: str) -> tuple[list[int], list[Span]]:
        """All tokens of a text, and the characters that each stands for."""
        ids: list[int] = []
        spans: list[Span] = []
        for word in _WORD.finditer(text):
            pieces = self.ids(word[0], 100)
            lengths = [len(self._tokenizer.id_to_token(piece).removeprefix("##")) for piece in pieces]
            ids += pieces
            if sum(lengths) == len(word[0]):
                spans += pairwise(accumulate(lengths, initial=word.start()))
            else:  # Normalising changed the word's length, so its pieces have no places of their own.
                spans += [word.span()] * len(pieces)
        return ids, spans
