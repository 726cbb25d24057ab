"""recall@10 of `search` on whole requests, beside the two kinds of tool search in common use.

    python -m benchmarks.search_recall --data DIR [--cache DIR] [--model NAME] [--reranker NAME] [--pool NAME]...

`bm25` is keywords alone, as FastMCP searches: unstemmed words of the name, the description and the parameters.
`minilm` is all-MiniLM-L6-v2 alone over "name: description", as langgraph-bigtool would embed. No request is given a
shortlist. Encoding the pools takes some minutes the first time; `--cache` keeps the vectors.
"""

import argparse
import json
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import bm25s
import numpy as np

from benchmarks.harness import report, scratch_home
from prefect_skillweaver import Library
from prefect_skillweaver.config.search import SearchConfig
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.vector_cache import cached_vectors
from prefect_skillweaver.skills.model import Skill

POOLS = {
    "mcp-tools": ("mcp-tools", ["skills"]),
    "mcp-tools+distractors": ("mcp-tools", ["skills", "distractors"]),
    "sealtools": ("sealtools", ["skills"]),
    "nestools": ("nestools", ["skills"]),
    "nestful": ("nestful", ["skills"]),
    "bfcl": ("bfcl", ["skills"]),
}

Search = Callable[[str], Sequence[str]]


def plain_bm25(skills: Sequence[Skill]) -> Search:
    def words(text: str) -> list[str]:
        return [word for word in re.findall(r"[^\W_]+", text.lower()) if len(word) > 1] or ["_"]

    def text(skill: Skill) -> str:
        parameters = (f"{name} {schema.get('description', '')}" for name, schema in skill.parameters.items())
        return " ".join([skill.id, skill.description, *parameters])

    bm25 = bm25s.BM25()
    bm25.index([words(text(skill)) for skill in skills], show_progress=False)
    return lambda query: _top(skills, bm25.get_scores(words(query)))


def plain_minilm(index: SkillIndex, home: Path) -> Search:
    vectors = cached_vectors([f"{skill.name}: {skill.description}" for skill in index.skills], index.encoder, home)
    return lambda query: _top(index.skills, vectors @ index.encoder.encode([query])[0])


def _top(skills: Sequence[Skill], scores: Any) -> list[str]:
    return [skills[position].id for position in np.argsort(-scores, kind="stable")[:10]]


def recall(search: Search, cases: Sequence[dict[str, Any]]) -> float:
    def share(case: dict[str, Any]) -> float:
        top = set(search(case["query"]))
        return statistics.mean(not top.isdisjoint(step.get("any_of") or [step["skill"]]) for step in case["steps"])

    return round(100 * statistics.fmean(map(share, cases)), 1)


def measure(folder: Path, files: Sequence[str], config: Config) -> dict[str, float]:
    index = SkillIndex(Library(*(folder / f"{name}.jsonl" for name in files), config=config))
    cases = [case for case in map(json.loads, (folder / "cases.jsonl").read_bytes().splitlines()) if case["steps"]]
    figures = {
        "bm25": recall(plain_bm25(index.skills), cases),
        "minilm": recall(plain_minilm(index, config.home), cases),
        "search": recall(lambda query: [hit.skill.id for hit in index.search(query)], cases),
    }
    ratio = round(figures["search"] / max(figures["bm25"], figures["minilm"]), 2)
    return {"skills": len(index.skills), "requests": len(cases), **figures, "over the better": ratio}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--pool", action="append", choices=POOLS)
    parser.add_argument("--model")
    parser.add_argument("--reranker")
    given = parser.parse_args()
    with scratch_home():
        config = Config(search=SearchConfig(model=given.model, reranker=given.reranker))
        config = config.model_copy(update={"home": given.cache or config.home})
        figures = {name: measure(given.data / POOLS[name][0], POOLS[name][1], config) for name in given.pool or POOLS}
    report("search_recall", figures, save=not (given.pool or given.model or given.reranker))


if __name__ == "__main__":
    main()
