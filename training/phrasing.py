"""Everyday requests, from the model-written phrasings in `phrasings/`.

A domain has `tools`, requests that nothing serves (`unserved`), and perhaps a value that is `shared` by all steps and
said once, at § or beside a clause. A tool is a real `skill`, or is defined by what it `takes` (* marks a required
parameter, and each copy of the tool picks one of a/b) and `gives`. It has orders (`says`), and `nouns` for its result.

    (a|b) [a]              a choice; an optional part
    {p:pool}               a value. pool+ is a list, pool* perhaps one call an item, pool' quoted, pool^dir in a folder
    {p:=word} {p=value}    a fixed word as the value; a value that the wording implies
    {p:@kind.path}         a noun of a tool that is known `as` that kind, which becomes an unstated step
    {p:^tool.q}            the value that this tool, which comes just before, was given
    <p@kind.path>          the result of an earlier step of that kind; with a final *, each item of it
"""

import json
import random
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from prefect_skillweaver.router.literals import readings
from prefect_skillweaver.router.slots import Slot, inputs
from prefect_skillweaver.router.words import Reading, split_words
from prefect_skillweaver.skills.model import Skill

Case = dict[str, Any]
_FOLDER = Path(__file__).with_name("phrasings")
POOLS: dict[str, list[Any]] = yaml.safe_load((_FOLDER / "pools.yaml").read_text("utf-8"))
_COPIES = 8
_PREFERRED = ("zone", "relative", "joined", "iso", "said", "clock")


def expand(says: str, chance: random.Random) -> str:
    def pick(match: re.Match[str]) -> str:
        if match[1]:
            return chance.choice(match[1].split("|"))
        return chance.choice(match[2].split("|")) * (chance.random() < 0.5)

    says = re.sub(r'\[(0|"\.")\]', "\x03\\1\x04", says)
    while (expanded := re.sub(r"\(([^()\[\]]+)\)|\[([^()\[\]]+)\]", pick, says)) != says:
        says = expanded
    return says.replace("\x03", "[").replace("\x04", "]")


def draw(pool: str, chance: random.Random) -> str:
    """An entry of a pool. In a pool, \\x01 and \\x02 stand for brackets that are no choice."""
    text = re.sub(r"%(\w+)%", lambda match: draw(match[1], chance), expand(str(chance.choice(POOLS[pool])), chance))
    return text.replace("\x01", "(").replace("\x02", ")")


def meaning(text: str, slot: Slot) -> Any:
    words = split_words(text)
    ways = readings(Reading(text, words, None), range(len(words)), slot)  # type: ignore[arg-type]
    return next((ways[way] for way in _PREFERRED if way in ways), text)


def joined(texts: list[str], chance: random.Random, *, is_chain: bool = False) -> tuple[str, list[int]]:
    """Clauses as one request, and where each starts."""
    query, starts = draw("openings", chance), []
    if chance.random() < 0.04:
        query = draw("asides", chance) + chance.choice([". ", ", ", " - "])
    for position, text in enumerate(texts):
        is_last = position == len(texts) - 1 and chance.random() < 0.4
        joint = draw("last joints" if is_last else "joints", chance) if position else ""
        joint = " and " if is_chain and re.search("before|after you|first", joint) else joint
        query += joint
        starts.append(len(query) if position else 0)
        query += text[:1].upper() + text[1:] if joint == ". " and text.split()[0].isalpha() else text
    if chance.random() < 0.4 and query.split()[0].isalpha():
        query = query[:1].upper() + query[1:]
    if re.search("[A-Z]{4} [A-Z]{4}|SELECT|UPDATE", texts[-1]):
        return query, starts  # Any word after a statement could be part of it.
    return query + draw("bans" if chance.random() < 0.03 else "closings", chance), starts


@dataclass
class _Tool:
    entry: Case
    listing: Case
    renamed: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        skill = Skill("", "", "", "catalog", input_schema=self.listing["input_schema"])
        self.slots = {slot.key: slot for slot in inputs(skill)}
        self.name: str = self.listing["name"]


def _schema(kind: Any) -> Case:
    if isinstance(kind, dict):
        return {"type": "object", "properties": {k: _schema(v) for k, v in kind.items()}, "required": list(kind)}
    if isinstance(kind, list):
        is_list = isinstance(kind[0], dict)
        return {"type": "array", "items": _schema(kind[0])} if is_list else {"type": "string", "enum": kind}
    items = {"rows": "object", "strings": "string"}
    return (
        {"type": "array", "items": {"type": items[kind]}} if kind in items else {} if kind == "any" else {"type": kind}
    )


def _define(entry: Case, source: str, chance: random.Random) -> _Tool:
    properties, required, renamed = {}, [], {}
    for names, kind in entry["takes"].items():
        spellings = names.lstrip("*").split("/")
        name = renamed[spellings[0]] = chance.choice(spellings)
        kind, about, default = [*kind.split("|"), "", ""][:3] if isinstance(kind, str) else (kind, "", "")
        schema = properties[name] = _schema(kind)
        if names.startswith("*"):
            required.append(name)
        elif default or "enum" in schema:
            schema["default"] = (
                schema["enum"][0] if not default else default if kind == "string" else json.loads(default)
            )
        pool = re.search(rf"{{{spellings[0]}:(group|measure|member)}}", " ".join(entry["says"]))
        if about and pool and chance.random() < 0.5:
            about = f"{about[:-1]}, such as {draw(pool[1], chance)} or {draw(pool[1], chance)}."
        schema |= {"description": about} if about and chance.random() < 0.8 else {}
    listing = {"name": f"{source}/{chance.choice(entry['names'])}", "description": chance.choice(entry["about"])}
    listing["input_schema"] = {"type": "object", "properties": properties, "required": required}
    return _Tool(entry, listing | ({"output_schema": _schema(entry["gives"])} if "gives" in entry else {}), renamed)


class Phrasebook:
    """A catalogue of real tools and of several copies of each defined one, and requests over it."""

    def __init__(self, real: list[Case], chance: random.Random, starter: Mapping[str, Case] | None = None) -> None:
        self._chance, listed = chance, {listing["name"]: listing for listing in real}
        self._real = real
        self.domains: dict[str, Case] = {}
        for name in ("reference", "servers", "tasks"):
            self.domains |= yaml.safe_load((_FOLDER / f"{name}.yaml").read_text("utf-8"))
        self._copies = [
            {
                name: [
                    _Tool(entry, listed[entry["skill"]])
                    if "skill" in entry
                    else _define(entry, f"{name}{copy}", chance)
                    for entry in domain["tools"]
                ]
                for name, domain in self.domains.items()
            }
            for copy in range(_COPIES)
        ]
        made = [tool for copy in self._copies for tools in copy.values() for tool in tools if "takes" in tool.entry]
        for tool in made:
            # The starter's own wording, for the defined tools that are like its own.
            own = next((starter[name] for name in tool.entry["names"] if starter and name in starter), None)
            if own and tool.name.startswith("tables"):
                tool.name = f"{tool.name.split('/')[0]}/{own['name']}"
                tool.listing = own | {"name": tool.name}
        self.listings = [*real, *(tool.listing for tool in made)]

    def case(self, fold: int, folds: int) -> Case:
        """A request of one fold."""
        chance = self._chance
        while True:
            name = chance.choices(list(self.domains), [domain["weight"] for domain in self.domains.values()])[0]
            tools = chance.choice(self._copies)
            request = _Request(self.domains, tools, chance, (fold, folds))
            with suppress(IndexError):  # Its steps lead nowhere, or the fold has no phrasing for them.
                case = request.write(name)
                return case | {"candidates": self._library(case, request, tools), "fold": fold}

    def _library(self, case: Case, request: "_Request", tools: dict[str, list[_Tool]]) -> list[str]:
        needed = {step["skill"] for step in case["steps"]}
        sources = {name.split("/")[0] for name in needed if name} | {tools[request.domain][0].name.split("/")[0]}
        made = [tool for own in tools.values() for tool in own if "takes" in tool.entry]
        sources |= (
            {name.split("/")[0] for name in [listing["name"] for listing in self._real]}
            if self._chance.random() < 0.6
            else set()
        )
        if not request.is_unserved and self._chance.random() < 0.3:
            sources |= {self._chance.choice(made).name.split("/")[0]}
        names = {listing["name"] for listing in self._real} | {tool.name for tool in made}
        for tool in made:
            if rival := tool.entry.get("instead"):
                names.discard(rival if tool.name in needed else tool.name)
        return sorted(name for name in names if name.split("/")[0] in sources)


class _Request:
    """One request in the writing."""

    def __init__(
        self, domains: dict[str, Case], tools: dict[str, list[_Tool]], chance: random.Random, fold: tuple[int, int]
    ) -> None:
        self._domains, self._tools, self._chance, self._fold = domains, tools, chance, fold
        self._texts: list[str] = []
        self._steps: list[Case] = []
        self._made_by: list[_Tool | None] = []
        self._home = {id(tool): name for name, own in tools.items() for tool in own}
        self.is_unserved, self.domain = False, ""

    def write(self, name: str) -> Case:
        chance, domain, self.domain = self._chance, self._domains[name], name
        own, count = self._tools[name], chance.choice([1, 1, 1, 1, 1, 2, 2, 3])
        chosen = chance.sample(own, min(count, len(own)))
        chosen = sorted(chosen, key=own.index) if domain.get("chained") else chosen
        if not domain.get("chained") and chance.random() < 0.22:
            others = [tool for tools in self._tools.values() for tool in tools]
            wide = chance.random() < 0.4
            chosen.append(
                chance.choice([t for t in others if t.entry.get("anywhere") or (wide and "skill" in t.entry)])
            )
        self.is_unserved = chance.random() < 0.13
        for tool in chosen[: chance.choice([0, 0, 1]) if self.is_unserved else None]:
            self._state(tool)
        if self.is_unserved:
            fold, folds = self._fold
            says = chance.choice(chance.choice([*[domain] * 4, self._domains["office"]])["unserved"][fold::folds])
            self._texts.append(re.sub(r"\{:(\w+)\}", lambda match: draw(match[1], chance), expand(says, chance)))
            self._steps.append({"skill": None, "arguments": {}, "clause": len(self._texts) - 1})
            self._made_by.append(None)
        self._share()
        values = [str(value) for value in self._steps[-1]["arguments"].values()]
        ends_in_free_text = any(" " in value and self._texts[-1].strip().endswith(value) for value in values)
        spoilt = not self.is_unserved and not ends_in_free_text and chance.random() < 0.1
        if spoilt:
            self._steps[-1]["spoilt"] = True
            self._texts[-1] += " " + draw("limits", chance)
        is_chain = any("$step" in str(step) for step in self._steps) or bool(re.search(r"\bits?\b", self._texts[-1]))
        texts = [" ".join(text.split()).replace(" ,", ",") for text in self._texts]
        query, starts = joined(texts, chance, is_chain=is_chain)
        return {"query": query, "starts": starts, "steps": self._steps}

    def _pick(self, phrasings: list[str]) -> str:
        """Every fold has the first phrasing of each two. The others are in one fold only, and so new to the rest."""
        fold, folds = self._fold
        return self._chance.choice(phrasings[::2] + phrasings[1::2][fold::folds] * 2)

    def _state(self, tool: _Tool, depth: int = 0) -> None:
        """Add a clause that asks for a tool, after any that it needs."""
        says = expand(self._pick(tool.entry["says"]), self._chance)
        if depth > 3:
            raise IndexError
        if before := re.search(r":\^(\w+)", says):
            own = self._tools[self._home[id(tool)]]
            self._state(
                next(t for t in own if before[1] in (t.name.split("/")[1], *t.entry.get("names", ()))), depth + 1
            )
        piped = re.search(r"<\w+(?:@([\w ]+))?", says)
        kinds = (piped[1] or "text").split() if piped else []
        if piped and self._latest(kinds) is None and (kinds != ["table"] or self._chance.random() < 0.7):
            producers = self._of_kind(kinds[0])
            self._state(producers[0] if kinds[0] == "table" else self._chance.choice(producers), depth + 1)
        first = len(self._steps)
        self._texts.append(self._fill(tool, says, implied=False))
        for step in self._steps[first:]:
            step["clause"] = len(self._texts) - 1

    def _of_kind(self, kind: str) -> list[_Tool]:
        everywhere = [tool for tools in self._tools.values() for tool in tools if tool.entry.get("as") == kind]
        return [tool for tool in everywhere if not tool.entry.get("anywhere")]

    def _latest(self, kinds: list[str]) -> int | None:
        made = [at for at, tool in enumerate(self._made_by) if tool and tool.entry.get("as") in kinds]
        return made[-1] if made else None

    def _reference(self, step: int, path: str | None) -> Case:
        tool = self._made_by[step]
        path = path or ("content" if tool and tool.name.startswith("filesystem/") else None)
        return {"$step": step} | ({"$path": path} if path else {})

    def _fill(self, tool: _Tool, says: str, *, implied: bool) -> str:
        arguments: dict[str, Any] = {}
        repeats: list[Case] = []
        says = re.sub(r"\{([\w./]*)([:=])([^}]+)\}", lambda m: self._value(tool, m, arguments, repeats), says)
        if piped := re.search(r"<(\w+)(?:@([\w ]+))?(?:\.([^>*]+))?(\*)?>", says):
            kinds = (piped[2] or "text").split()
            if self._latest(kinds) is None:
                self._fill(self._of_kind("table")[0], "", implied=True)
            reference = self._reference(self._latest(kinds) or 0, piped[3]) | ({"$each": True} if piped[4] else {})
            arguments[tool.renamed.get(piped[1], piped[1])] = reference
            says = says.replace(piped[0], "")
        for extra in [{}, *repeats]:
            self._steps.append({"skill": tool.name, "arguments": arguments | extra, "implied": implied})
            self._made_by.append(tool)
        return says

    def _value(self, tool: _Tool, match: re.Match[str], arguments: Case, repeats: list[Case]) -> str:
        chance, name, pool = self._chance, tool.renamed.get(match[1], match[1]), match[3]
        if match[2] == "=":
            arguments[name] = pool
            with suppress(ValueError):
                arguments[name] = json.loads(pool)
            return ""
        if pool[0] == "^":
            given = self._steps[-1]["arguments"]
            arguments[name] = [given[key] for key in (pool.partition(".")[2], name, "name") if key in given][0]  # noqa: RUF015
            return ""
        if pool[0] == "@":
            kind, _, path = pool[1:].partition(".")
            supplier = chance.choice([one for one in self._of_kind(kind) if "nouns" in one.entry])
            text = self._fill(supplier, expand(chance.choice(supplier.entry["nouns"]), chance), implied=True)
            arguments[name] = self._reference(len(self._steps) - 1, path)
            return text
        several = pool[-1] == "+" or (pool[-1] == "*" and chance.random() < 0.3)
        pools = pool.rstrip("+*'").split("^")
        items = [pool[1:]] if pool[0] == "=" else [" in ".join(draw(p, chance) for p in pools) for _ in range(3)]
        items = list(dict.fromkeys(items[: chance.randint(2, 3) if several else 1]))
        items = [f'"{item}"' for item in items] if pool[-1] == "'" else items
        text = (
            f"{', '.join(items[:-1])}{chance.choice([' and ', ' and ', ', and '])}{items[-1]}"
            if items[1:]
            else items[0]
        )
        if "/" in name:
            arguments |= dict(zip(name.split("/"), map(int, text.split("x")), strict=True))
        elif name and pool[-1] == "*":
            arguments[name], *rest = (meaning(item, tool.slots[name]) for item in items)
            repeats += [{name: value} for value in rest]
        elif name:
            arguments[name] = meaning(text, tool.slots[name])
        return text

    def _share(self) -> None:
        """Say each domain's shared value once: in place of a §, or beside the first or last clause that needs it."""
        chance = self._chance
        for name, domain in self._domains.items():
            for keys, pool in domain.get("shared", {}).items():
                names, value = keys.split("/"), draw(pool, chance)
                steps = [
                    step
                    for step, tool in zip(self._steps, self._made_by, strict=True)
                    if (self._home[id(tool)] == name and names[0] in tool.slots if tool else self.domain == name)
                ]
                clauses = [step["clause"] for step in steps]
                marked = [at for at in clauses if "§" in self._texts[at]]
                if not steps or (not marked and chance.random() < 0.08):
                    continue
                for step in steps:
                    step["arguments"] |= dict(zip(names, value.split("/") if names[1:] else [value], strict=True))
                place = chance.choice(domain["places"]).replace("§", value)
                at = marked[0] if marked else chance.choice([clauses[0], clauses[0], clauses[-1]])
                if marked:
                    self._texts[at] = self._texts[at].replace("§", place, 1)
                elif at == clauses[0] and (
                    chance.random() < 0.35 or any(step["implied"] for step in steps if step["skill"])
                ):
                    settings = [
                        f"in {place}, ",
                        f"in {place} ",
                        f"for {place}, ",
                        f"{value}: ",
                        f"{chance.choice(['the ', 'my ', ''])}repo is {value}{chance.choice('.,;')} ",
                        f"{value} - ",
                        f"repo {value}: ",
                    ]
                    self._texts[at] = (
                        chance.choice([*settings, settings[0], f"I'm working in {value}. "]) + self._texts[at]
                    )
                else:
                    self._texts[at] += f" {chance.choice(['in', 'in', 'in', 'in', 'of', 'for', 'on', 'at'])} {place}"
        self._texts = [text.replace("§", "the repo") for text in self._texts]
