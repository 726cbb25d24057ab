"""Rebuild the table of words from the encoder: `python -m training.lexicon --data DIR`. Retrain afterwards."""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

from prefect_skillweaver.router.encoder import REPOSITORY, REVISION, default_encoder
from prefect_skillweaver.router.lexicon import LEXICON, WIDTH
from prefect_skillweaver.router.model_files import fetch
from prefect_skillweaver.router.words import spaced, stem, unit

_SETS = ("nestools", "sealtools", "bfcl", "nestful", "mcp-tools", "reference-servers")
_COMMON_TOKENS = 24_000
"""The encoder's vocabulary runs from common words to rare ones."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of evaluation sets")
    data = parser.parse_args().data
    files = [*(data / name / "skills.jsonl" for name in _SETS), data / "mcp-tools" / "distractors.jsonl"]
    tools = [line for path in files for line in path.read_text("utf-8").split("\n")]
    counts = Counter(word for tool in tools for word in set(spaced(tool.replace("\\n", " ")).split()) if word.isascii())
    vocabulary = json.loads(fetch(REPOSITORY, REVISION, "tokenizer.json", None).read_bytes())["model"]["vocab"]
    common = [word for word, rank in vocabulary.items() if rank < _COMMON_TOKENS and word.isascii() and word.isalpha()]
    spellings: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for word in [*(word for word, count in counts.most_common() if count > 2), *common]:
        spellings.setdefault(stem(word), word)
    for word, count in counts.items():
        uses[stem(word)] += count
    descriptions = [json.loads(tool)["description"] for tool in tools if tool.strip()]
    openings = Counter(stem(word) for text in descriptions for word in spaced(text[:40]).split()[:1])
    encoded = default_encoder().encode(list(spellings.values()))
    mean = encoded.mean(axis=0)
    axes = np.linalg.eigh(np.cov(encoded.T))[1][:, ::-1][:, :WIDTH].astype(np.float32)
    vectors = unit((encoded - mean) @ axes)
    rarity = np.log(len(tools) / (np.array([uses[root] for root in spellings]) + 3)) / np.log(len(tools) / 3)
    np.savez(
        LEXICON,
        allow_pickle=False,
        stems=np.frombuffer(" ".join(spellings).encode(), np.uint8),
        vectors=np.round(127 * vectors / np.abs(vectors).max(axis=1, keepdims=True)).astype(np.int8),
        weights=np.clip(rarity, 0.2, 1).astype(np.float16),
        actions=np.array([(openings[root] / (uses[root] + 2)) ** 0.5 for root in spellings], np.float16),
        mean=mean,
        axes=axes,
    )


if __name__ == "__main__":
    main()
