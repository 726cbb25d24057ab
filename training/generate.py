"""Make training requests: everyday ones from `everyday.yaml`, and bare chains of actions from tool descriptions."""

import json
import random
import re
from pathlib import Path
from typing import Any

import yaml

from prefect_skillweaver.router.literals import value_of
from prefect_skillweaver.router.slots import inputs
from prefect_skillweaver.router.words import FUNCTION_WORDS, Reading, spaced, split_words, stem
from prefect_skillweaver.skills.model import Skill
from training.examples import Case

_GRAMMAR = yaml.safe_load(Path(__file__).with_name("everyday.yaml").read_text("utf-8"))
_COPIES = 10
_OPENINGS = [""] * 8 + [
    "please ",
    "Can you ",
    "First ",
    "I need to ",
    "I want you to ",
    "Could you please ",
    "Help me ",
]
_JOINTS = [
    ", ",
    ", ",
    ", ",
    " and ",
    ", then ",
    " then ",
    ". Then ",
    "; ",
    ". Next, ",
    " and then ",
    ". After that, ",
    ". ",
    "\n",
]
_LAST_JOINTS = [
    *_JOINTS,
    " and ",
    " and ",
    " and ",
    ", and ",
    ", and ",
    ", and finally ",
    ". Finally, ",
    " before you ",
    " after you ",
]


def verbs() -> frozenset[str]:
    """The words that open the phrasings."""
    chance = random.Random(0)
    phrasings = [says for domain in _GRAMMAR["domains"].values() for entry in domain for says in entry.get("says", ())]
    openings = {word for says in phrasings for _ in range(40) for word in spaced(_expand(says, chance)).split()[:1]}
    return frozenset(stem(word) for word in openings - FUNCTION_WORDS)


def chains(skills: list[Case], count: int, chance: random.Random) -> list[Case]:
    """Requests that only teach where to cut. Half lack the skills that they ask for, as real ones may."""
    cases = []
    for _ in range(count):
        chosen = chance.sample(skills, chance.randint(2, 5))
        texts = [
            spaced(s["name"]) if chance.random() < 0.5 else s["description"].split(". ")[0].rstrip(".") for s in chosen
        ]
        names = [s["name"] for s in chance.sample(skills, 300) + chosen * chance.randint(0, 1)]
        steps = [{"skill": skill["name"], "arguments": {}} for skill in chosen]
        request = _join([text[:1].lower() + text[1:] for text in texts], chance)
        cases.append(request | {"steps": steps, "candidates": names, "cuts_only": True})
    return cases


def everyday(reference: list[Case], count: int, chance: random.Random) -> tuple[list[Case], list[Case]]:
    """A catalogue, and requests over it."""
    real = {skill["name"]: skill for skill in reference if "DEPRECATED" not in skill["description"]}
    copies = [
        {
            name: [_define(entry, f"{name}{copy}", real, chance) for entry in domain]
            for name, domain in _GRAMMAR["domains"].items()
        }
        for copy in range(_COPIES)
    ]
    made = [[e["tool"] for domain in copy.values() for e in domain if "takes" in e] for copy in copies]
    cases = []
    for _ in range(count):
        copy = chance.randrange(_COPIES)
        case = _request(copies[copy], chance)
        others = [*real, *(tool["name"] for tool in made[copy])]
        own = {step["skill"].split("/")[0] for step in case["steps"]}
        narrow = chance.random() < 0.5
        cases.append(
            case | {"candidates": [n for n in others if not narrow or n.split("/")[0] in own], "withhold": 0.25}
        )
    return [*real.values(), *(tool for tools in made for tool in tools)], cases


def _define(entry: Case, source: str, real: dict[str, Case], chance: random.Random) -> Case:
    """An entry with its tool, and what this copy calls each parameter."""
    if "takes" not in entry:
        return entry | {"tool": real.get(entry.get("skill", "")), "renamed": {}}
    properties, required, renamed = {}, [], {}
    for names, kind in entry["takes"].items():
        spellings = names.lstrip("*").split("/")
        name = renamed[spellings[0]] = chance.choice(spellings)
        required += [name] * names.startswith("*")
        if isinstance(kind, list):
            properties[name] = {"type": "string", "enum": kind, "default": kind[0]}
            continue
        kind, _, about = kind.partition("|")
        if (
            about
            and (pool := re.search(rf"{{{spellings[0]}:(\w+)}}", " ".join(entry["says"])))
            and chance.random() < 0.4
        ):
            about = f"{about[:-1]}, such as {' or '.join(map(str, chance.sample(_GRAMMAR['pools'][pool[1]], 2)))}."
        properties[name] = {"type": kind} if kind != "any" else {}
        properties[name] |= {"items": {"type": "object"}} if kind == "array" else {}
        if name not in required and chance.random() < 0.8:
            properties[name]["default"] = 5 if kind == "integer" else None
        properties[name] |= {"description": about} if about and chance.random() < 0.8 else {}
    tool = {"name": f"{source}/{chance.choice(entry['names'])}", "description": chance.choice(entry["about"])}
    tool["input_schema"] = {"type": "object", "properties": properties, "required": required}
    tool |= {"output_schema": {"type": entry["gives"]}} if "gives" in entry else {}
    return entry | {"tool": tool, "renamed": renamed}


def _request(domains: dict[str, list[Case]], chance: random.Random) -> Case:
    name = chance.choices(list(domains), [7, 5, 1.2, 4, 0.6, 3])[0]
    entries = [entry for entry in domains[name] if "says" in entry]
    chosen = chance.sample(entries, min(len(entries), chance.choice([1, 1, 2, 2, 3])))
    if name == "tables":
        chosen = [
            e
            for e in entries
            if e in chosen or (e.get("first") and chance.random() < 0.75) or (e.get("last") and chance.random() < 0.3)
        ]
    elif chance.random() < 0.3:
        chosen.append(
            chance.choice([entry for domain in domains.values() for entry in domain if entry.get("anywhere")])
        )
    shared = {key: chance.choice(_GRAMMAR["pools"][pool]) for key, pool in domains[name][0].get("shared", {}).items()}
    shared = shared if chance.random() < 0.85 else {}
    texts, steps = [], []
    for entry in chosen:
        text, arguments = _phrase(entry, steps, chance)
        # "Create a branch x and switch to it": a value that the step before was given.
        for key, value in steps[-1]["arguments"].items() if steps else ():
            said = arguments.get(key)
            if isinstance(value, str) and isinstance(said, str) and text.endswith(said) and chance.random() < 0.4:
                text, arguments[key] = (
                    re.sub(r"( (the|branch|file))*$", "", text.removesuffix(f" {said}")) + " it",
                    value,
                )
        arguments |= {key: value for key, value in shared.items() if key in entry["tool"]["input_schema"]["properties"]}
        texts.append(text)
        steps.append({"skill": entry["tool"]["name"], "arguments": arguments})
    for value in shared.values():
        place = chance.choice([value, value, f"the repo {value}", f"the repository at {value}"])
        at = chance.choice([0, 0, max(i for i, step in enumerate(steps) if value in step["arguments"].values())])
        before = at == 0 and chance.random() < 0.3
        texts[at] = (
            f"in {place}, {texts[at]}" if before else f"{texts[at]} {chance.choice(['in', 'in', 'of', 'for'])} {place}"
        )
    return _join(texts, chance) | {"steps": steps}


def _expand(says: str, chance: random.Random) -> str:
    def pick(match: re.Match[str]) -> str:
        return (
            chance.choice(match[1].split("|"))
            if match[1]
            else chance.choice(match[2].split("|")) * (chance.random() < 0.55)
        )

    while (expanded := re.sub(r"\(([^()\[\]]+)\)|\[([^()\[\]]+)\]", pick, says)) != says:
        says = expanded
    return says


def _phrase(entry: Case, earlier: list[Case], chance: random.Random) -> tuple[str, dict[str, Any]]:
    tool, arguments = entry["tool"], {}
    slots = {slot.name: slot for slot in inputs(Skill("", "", "", "catalog", input_schema=tool["input_schema"]))}

    def fill(match: re.Match[str]) -> str:
        name, how, pool = entry["renamed"].get(match[1], match[1]), match[2], match[3]
        if how == "=":
            arguments[name] = json.loads(pool) if pool == "true" else pool
            return ""
        values = [pool[1:]] if pool[0] == "=" else chance.sample(_GRAMMAR["pools"][pool.rstrip("+")], 3)
        *rest, last = map(str, values[: chance.randint(2, 3) if pool[-1] == "+" else 1])
        text = f"{', '.join(rest)} and {last}" if rest else last
        if name:
            words = split_words(text)
            arguments[name] = value_of(Reading(text, words, None), range(len(words)), slots[name])
        return text

    text = re.sub(r"\{(\w*)([:=])([^}]+)\}", fill, _expand(chance.choice(entry["says"]), chance))
    if (piped := re.search(r"<(\w+)>", text)) and earlier:
        field = {"$path": "content"} if earlier[-1]["skill"].startswith("filesystem/") else {}
        arguments[entry["renamed"].get(piped[1], piped[1])] = {"$step": len(earlier) - 1} | field
    return " ".join(re.sub(r"<\w+>", "", text).split()), arguments


def _join(texts: list[str], chance: random.Random) -> Case:
    query, starts = chance.choice(_OPENINGS), []
    for position, text in enumerate(texts):
        joint = chance.choice(_LAST_JOINTS if position == len(texts) - 1 else _JOINTS) if position else ""
        query += joint
        starts.append(len(query) if position else 0)
        query += text[:1].upper() + text[1:] if joint == ". " or (not query and chance.random() < 0.5) else text
    return {"query": query + chance.choice(["", "", "."]), "starts": starts}
