"""The requests that training reads: labelled sets, and generated ones. CompSkillBench is never among them."""

import json
import random
import re
import tempfile
from importlib.resources import files
from pathlib import Path

from prefect_skillweaver.router.catalogue import Catalogue
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.words import FUNCTION_WORDS
from prefect_skillweaver.skills.library import Library
from training import schematic
from training.examples import Example
from training.labels import Case
from training.phrasing import POOLS, Phrasebook

FOLDS = 3
LABELLED = ("nestools", "sealtools", "bfcl", "nestful")
_REAL_SERVERS = Path(__file__).parents[1] / "benchmarks" / "everyday" / "skills.jsonl"
_WITHHELD, _GARBLED = 0.06, 0.14
_UNSTATED = {"rapidapi": 0.95, "glaive": 0.4, "sgd": 0.4}
"""How readily, in each part of NESTful, a step that supplies another is taken to be unstated."""


def read_lines(path: Path) -> list[Case]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]


def catalogue_of(listings: list[Case]) -> Catalogue:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "skills.jsonl")
        path.write_text("".join(json.dumps(listing) + "\n" for listing in listings), "utf-8")
        return Catalogue(SkillIndex(Library(path)))


def labelled(data: Path, name: str) -> list[Example]:
    catalogue = catalogue_of(read_lines(data / name / "skills.jsonl"))
    cases = [
        case | {"fold": at % FOLDS, "unstated": _UNSTATED.get(case.get("subset", ""), -1.0)}
        for at, case in enumerate(read_lines(data / name / "cases.jsonl"))
    ]
    examples = [Example(case, name, catalogue) for case in cases if case.get("candidates") != []]
    # The same requests among all the tools, since a user's library comes with no shortlist.
    unlisted = [case | {"candidates": None} for case in cases if name == "nestools"]
    return examples + [Example(case, f"{name}-all", catalogue) for case in unlisted]


def generated(data: Path, size: int) -> list[Example]:
    chance = random.Random(0)
    # Words and sentences from everywhere, so that a value is told by its place and not by heart.
    prose = [one["description"] for one in read_lines(data / "mcp-tools" / "distractors.jsonl")[3000:]]
    sentences = [
        text.rstrip(".").lower() for text in prose if re.fullmatch(r"(?:(?!and |then )[A-Za-z]+ ){2,9}[a-z]+\.?", text)
    ]
    POOLS["remark"] += chance.sample(sentences, 200)
    POOLS["phrase"] = POOLS["phrase"] * 8 + chance.sample(sentences, 200)
    POOLS["noun"] = POOLS["noun"] * 8 + sorted({text.split()[-1] for text in sentences} - FUNCTION_WORDS)
    book = Phrasebook(read_lines(_REAL_SERVERS), chance)
    sets = {"phrased": (book.listings, [book.case(at % FOLDS, FOLDS) for at in range(size)])}
    servers = data / "mcp-tools"
    known = {listing["name"].split("/")[1] for listing in book.listings}
    real = read_lines(servers / "skills.jsonl") + read_lines(servers / "annotated.jsonl")
    real = list({one["name"]: one for one in real if one["name"].split("/")[1] not in known}.values())
    bare = read_lines(servers / "distractors.jsonl")[:3000]
    made_up = read_lines(data / "sealtools" / "skills.jsonl")
    for name, listings, share in (("schematic", real, 4), ("bare", bare, 12), ("sealtools-schematic", made_up, 8)):
        sets[name] = listings, schematic.cases(listings, size // share, FOLDS, chance)
    examples = []
    for name, (listings, cases) in sets.items():
        catalogue = catalogue_of(listings)
        by_name = {listing["name"]: listing for listing in listings}
        for case in cases:
            if (luck := chance.random()) < _WITHHELD:
                case = _withheld(case)
            elif luck < _WITHHELD + _GARBLED:
                case = schematic.garbled(case, by_name, chance)
            examples.append(Example(case, name, catalogue))
    library, chains = schematic.coarse(bare, size // 4, FOLDS, chance)
    catalogue = catalogue_of(library)
    return examples + [Example(case, "coarse", catalogue) for case in chains] + rehearsals(size * 2 // 3)


def rehearsals(count: int) -> list[Example]:
    """More everyday requests, for the choice of skill alone: a wording has to recur before it is learned."""
    chance = random.Random(1)
    starter = {
        skill.name: {"name": skill.name, "description": skill.description}
        | {"input_schema": skill.input_schema, "output_schema": skill.output_schema}
        for skill in Library(str(files("prefect_skillweaver") / "starter" / "tools.py")).skills.values()
    }
    book = Phrasebook(read_lines(_REAL_SERVERS), chance, starter)
    catalogue = catalogue_of(book.listings)
    return [Example(book.case(at % FOLDS, FOLDS) | {"only": "skill"}, "phrased", catalogue) for at in range(count)]


def _withheld(case: Case) -> Case:
    """Without the skill of its last step, a request teaches the answer "none of these"."""
    *rest, last = case["steps"]
    others = [name for name in case["candidates"] if name != last["skill"]]
    if not others or any(s["skill"] == last["skill"] or s["implied"] for s in rest):
        return case
    return case | {"candidates": others, "steps": [*rest, last | {"skill": None, "arguments": {}}]}
