"""Train the four networks: `python -m training.train --data DIR`.

With `--hold-out K`, every fifth labelled request from the K-th on is left out, for `training.evaluate`.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.meanings import Meanings
from prefect_skillweaver.router.network import WEIGHTS, Weights
from prefect_skillweaver.router.retrieve import Categories
from prefect_skillweaver.router.words import FUNCTION_WORDS, spaced, stem
from prefect_skillweaver.skills.library import Library
from training import generate
from training.examples import Case, Example
from training.fit import fit

FOLDS = 5


def read_lines(path: Path) -> list[Case]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]


def examples_of(catalog: Path, cases: list[Case]) -> list[Example]:
    index = SkillIndex(Library(catalog))
    meanings = Meanings(index.encoder)
    categories = Categories(index, meanings)
    return [Example(case, index, meanings, categories) for case in cases if case.get("candidates") != []]


def gather(data: Path, hold_out: int | None, size: int) -> list[Example]:
    """Labelled and generated requests. CompSkillBench is never among them."""
    chance, examples = random.Random(0), []
    for name in ("nestools", "sealtools", "bfcl"):
        cases = [case for at, case in enumerate(read_lines(data / name / "cases.jsonl")) if at % FOLDS != hold_out]
        # BFCL's parallel calls share their clause, and its longest rows are pasted documents.
        cases = [case for case in cases if len(case["query"]) < 900 and (name != "bfcl" or len(case["steps"]) < 2)]
        cases = [case | {"withhold": 0.1} for case in chance.sample(cases, min(size, len(cases)))]
        if name == "nestools":
            cases += generate.chains(read_lines(data / name / "skills.jsonl"), size, chance)
        examples += examples_of(data / name / "skills.jsonl", cases)
    skills, cases = generate.everyday(read_lines(data / "reference-servers" / "skills.jsonl"), 3 * size, chance)
    with tempfile.TemporaryDirectory() as folder:
        catalog = Path(folder, "everyday.jsonl")
        catalog.write_text("".join(json.dumps(skill) + "\n" for skill in skills), "utf-8")
        return examples + examples_of(catalog, cases)


def verbs_of(data: Path) -> frozenset[str]:
    files = [data / name / "skills.jsonl" for name in ("nestools", "sealtools", "bfcl")]
    openings = (spaced(skill["description"][:40]).split()[:1] for path in files for skill in read_lines(path))
    counts = Counter(stem(word) for opening in openings for word in opening if word not in FUNCTION_WORDS)
    return frozenset(verb for verb, count in counts.items() if count > 1) | generate.verbs()


def train(examples: list[Example], verbs: frozenset[str]) -> Weights:
    chance = random.Random(0)
    bound = [example for example in examples if not example.case.get("cuts_only")]
    cut = fit([g for e in examples for g in e.cuts(verbs)], hidden=48, epochs=12, dropout=0.25, binary=True)
    skill = fit([g for e in bound for g in e.choices(chance)], hidden=48, epochs=14, dropout=0.05)
    value = fit([g for e in bound for g in e.values()], hidden=48, epochs=4, dropout=0.3, binary=True)
    argument = fit([g for e in bound for g in e.arguments(value)], hidden=64, epochs=7, dropout=0.08)
    return Weights(cut, skill, value, argument, verbs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of evaluation sets")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--hold-out", type=int, choices=range(FOLDS))
    parser.add_argument("--size", type=int, default=700, help="the most requests to take from a set")
    arguments = parser.parse_args()
    examples = gather(arguments.data, arguments.hold_out, arguments.size)
    train(examples, verbs_of(arguments.data)).save(arguments.out)


if __name__ == "__main__":
    main()
