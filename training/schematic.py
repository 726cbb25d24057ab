"""Requests made from nothing but tools' own names, descriptions and schemas, so that unseen servers are no surprise."""

import random
import re
import zlib
from collections import defaultdict

from prefect_skillweaver.router.lexicon import acts, bag
from prefect_skillweaver.router.slots import Slot, inputs
from prefect_skillweaver.router.words import spaced, stems
from prefect_skillweaver.skills.model import Skill
from training.phrasing import Case, draw, joined, meaning

_SYNONYMS = {
    "get": ["get", "show", "show me", "fetch", "what is", "what's", "give me", "look up", "check", "pull up", ""],
    "list": ["list", "show", "show me", "what are", "list all", "get", ""],
    "search": ["search", "find", "look for", "search for"],
    "create": ["create", "make", "add", "set up", "start", "new"],
    "generate": ["generate", "make", "create", "build"],
    "delete": ["delete", "remove", "drop"],
    "update": ["update", "change", "edit", "set"],
    "read": ["read", "open", "show", "view"],
    "calculate": ["calculate", "work out", "compute", "what is"],
}
_POOLS = {
    "query|keyword|search|term|topic|^q$": "term",
    "title|message|text|content|body|comment|description|summary|prompt|note|reason": "text",
    r"\bid\b|\bids\b|number|key|code|sha": "id",
    "dir|folder": "dir",
    "city|location|address|place|country|region": "city",
    "user|owner|author|login|assignee": "handle",
    "branch|ref": "branch",
    "symbol|ticker": "ticker",
    "language": "language",
    "label|tag": "label",
    "name|package|project|repo": "project",
}
_SWAPPED = (
    "get",
    "show",
    "list",
    "read",
    "fetch",
    "open",
    "create",
    "make",
    "load",
    "move",
    "update",
    "delete",
    "check",
)
_OF_FORM = {"zone": "zone", "url": "url", "email": "email", "path": "file", "clock": "clock", "date": "day"}


def cases(listings: list[Case], count: int, folds: int, chance: random.Random) -> list[Case]:
    """Requests of one to four tools of one server, or of a few. Each server belongs to one fold."""
    servers = defaultdict(list)
    for listing in listings:
        if listing["description"].strip() and listing["description"][:200].isascii():
            servers[listing["name"].split("/")[0] if "/" in listing["name"] else listing["category"][:4]].append(
                listing
            )
    by_fold = [[name for name in servers if zlib.crc32(name.encode()) % folds == fold] for fold in range(folds)]
    made = []
    while len(made) < count:
        fold = len(made) % folds
        home, *others = chance.choices(by_fold[fold], [min(len(servers[name]), 20) for name in by_fold[fold]], k=5)
        library = {one["name"]: one for name in (home, *others) for one in servers[name][:120]}
        pool = servers[home][:120] if chance.random() < 0.5 else list(library.values())
        chosen = chance.sample(pool, min(len(pool), chance.choice([1, 1, 1, 2, 2, 3, 4])))
        clauses = [_clause(listing, chance) for listing in chosen]
        if all(clauses):
            query, starts = joined([clause[0] for clause in clauses if clause], chance)
            steps = [clause[1] | {"clause": at} for at, clause in enumerate(clauses) if clause]
            made.append({"query": query, "starts": starts, "steps": steps, "candidates": list(library), "fold": fold})
    return made


def coarse(listings: list[Case], count: int, folds: int, chance: random.Random) -> tuple[list[Case], list[Case]]:
    """A library of whole servers, and chains of their tools. One skill may serve two steps, so they teach only cuts."""
    servers = defaultdict(list)
    for listing in listings:
        if listing["description"].isascii():
            servers[listing["name"].rpartition("/")[0]].append(listing)
    library = [{"name": name, "description": tools[0]["description"][:200]} for name, tools in servers.items()]
    actions = [text for tools in servers.values() for tool in tools if (text := _action(tool, chance))]
    actions = [text for text in actions if 1 < len(text.split()) < 7 and acts(text.split()[0]) > 0.05]
    made = []
    for at in range(count):
        texts = chance.sample(actions, chance.choice([1, 2, 2, 3, 3, 4, 5]))
        texts = [
            text + chance.choice([""] * 6 + [f" and {draw('group', chance)}s", " for Ana, Tom and Wei"])
            for text in texts
        ]
        query, starts = joined(texts, chance)
        steps = [{"skill": None, "arguments": {}, "clause": clause} for clause in range(len(texts))]
        made.append({"query": query, "starts": starts, "steps": steps, "fold": at % folds, "only": "cut"})
    return library, made


def garbled(case: Case, listings: dict[str, Case], chance: random.Random) -> Case:
    """The request with another verb in its last clause, one that no skill of its library has: nothing serves that."""
    *rest, last = case["steps"]
    start, verb = case["starts"][-1], draw("verbs", chance)
    found = re.compile(rf"\b({'|'.join(_SWAPPED)})\b(?! me| up| for)", re.IGNORECASE).search(case["query"], start)
    if not found or not last["skill"] or any(step["clause"] == last["clause"] for step in rest):
        return case
    own = bag(f"{last['skill']} {listings[last['skill']]['description'][:200]}")
    if (own.vectors @ bag(verb).centre).max() > 0.45 or stems(verb) & stems(" ".join(case["candidates"])):
        return case
    query = case["query"][: found.start()] + verb + case["query"][found.end() :]
    return case | {"query": query, "steps": [*rest, last | {"skill": None, "arguments": {}}]}


def _action(listing: Case, chance: random.Random) -> str:
    source, _, name = listing["name"].rpartition("/")
    words = [word for word in spaced(name).split() if word not in spaced(source).split()] or spaced(name).split()
    summary = re.split(
        r"[.\n:(,;]| - | (?:by|for|from|with|using|based|in|of) (?:a|an|the|its) ", listing["description"].strip()
    )
    described = summary[0].split()
    if 1 < len(described) < 9 and chance.random() < 0.5:
        words = [re.sub(r"(?<=ch|sh)es$|(?<!s)s$", "", described[0].lower()), *described[1:]]
        words = [word for word in words if word not in ("specific", "specified", "given")]
    elif len(words) > 1 and chance.random() < 0.6:
        words.insert(1, "the")
    verb = {"retrieve": "get", "return": "get", "fetch": "get"}.get(words[0], words[0]) if words else ""
    return " ".join([chance.choice(_SYNONYMS.get(verb, [verb])), *words[1:]]).strip()


def _clause(listing: Case, chance: random.Random) -> tuple[str, Case] | None:
    text, arguments = _action(listing, chance), {}
    slots = [
        s for s in inputs(Skill("", "", "", "catalog", input_schema=listing.get("input_schema", {}))) if not s.parent
    ]
    wanted = [slot for slot in slots if chance.random() < (0.93 if slot.required else 0.7 / len(slots))]
    if not text or len(wanted) > 4 or any(slot.is_structured for slot in wanted):
        return None
    if chance.random() < 0.3:
        chance.shuffle(wanted)
    for position, slot in enumerate(wanted):
        if slot.type == "boolean":
            arguments[slot.name] = not slot.schema.get("default")
            title = re.sub("^(include|is|with|use) ", "", slot.title)
            text += (
                chance.choice([f" with {title}", f", including {title}"])
                if arguments[slot.name]
                else f" with no {title}"
            )
            continue
        said = str(chance.choice(slot.choices)) if slot.choices else _said(slot, chance)
        arguments[slot.name] = meaning(said, slot)
        cue = chance.choice(
            [slot.title, slot.title.split()[0] if slot.title.endswith((" id", " name")) else slot.title.split()[-1]]
        )
        forms = [f" with {cue} {said}", f", {cue} {said}", f" for {cue} {said}", f" with the {cue} {said}"]
        if slot.type in ("integer", "number"):
            forms += [f" with {said} {cue}", f" with a {cue} of {said}"]
        if slot.required and (position == 0 or slot.form or slot.choices):
            forms += [f" {link} {said}".replace("  ", " ") for link in ("", "", "for", "for", "of", "in", "on", "from")]
            forms += [f" called {said}", f" named {said}"] * 2 * slot.title.endswith(("name", "title"))
        text += chance.choice(forms)
    if "/" in listing["name"] and chance.random() < 0.08:
        text += f" {chance.choice(['on', 'in', 'using'])} {listing['name'].split('/')[0]}"
    return text, {"skill": listing["name"], "arguments": arguments, "implied": False}


def _said(slot: Slot, chance: random.Random) -> str:
    kind = slot.item_type if slot.type == "array" else slot.type
    examples = re.search(r"e\.g\.,? ([^)]*)\)", slot.description)
    if kind in ("integer", "number"):
        return draw("count" if kind == "integer" else "number", chance)
    if examples and (listed := [one.strip(" '\"") for one in examples[1].split(",") if 0 < len(one.split()) < 4]):
        return chance.choice(listed) or "x"
    pool = _OF_FORM.get(slot.form) or next((p for words, p in _POOLS.items() if re.search(words, slot.title)), "term")
    return " and ".join(draw(pool, chance) for _ in range(1 + (slot.type == "array" and chance.random() < 0.6)))
