"""Loading sources, and joining their skills under one set of names."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.errors import LibraryError, UnknownSkillError
from prefect_skillweaver.skills.model import Problem, Skill
from prefect_skillweaver.skills.policy import with_policy
from prefect_skillweaver.skills.source import Source


@dataclass(frozen=True)
class Listing:
    """What one source, or several together, turned out to hold."""

    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    contested: set[str] = field(default_factory=set)
    """Ids that two runnable skills claim. Neither gets it: the wrong one might write."""
    failure: LibraryError | None = None

    def add(self, skill: Skill, label: str) -> None:
        rival = self.skills.get(skill.id)
        if skill.id in self.contested or (rival and skill.function and rival.function == skill.function):
            return
        if rival is None:
            self.skills[skill.id] = skill
        elif "catalog" in (rival.kind, skill.kind):
            self.skills[skill.id] = rival if skill.kind == "catalog" else skill
            self.problems.append(Problem(label, f"{skill.id} is listed twice, so a catalogue's entry is skipped."))
        else:
            del self.skills[skill.id]
            self.contested.add(skill.id)
            self.problems.append(Problem(label, contest(skill.id)))


def contest(skill_id: str) -> str:
    return f"Two skills have the id {skill_id}, so neither is used. Rename one of them, or its file or server."


def load(source: Source, config: Config, *, live: bool) -> Listing:
    listing = Listing()
    try:
        for entry in source.load_live() if live else source.load():
            if isinstance(entry, Skill):
                listing.add(with_policy(entry, config), source.label)
            else:
                listing.problems.append(entry)
    except LibraryError as failure:
        return Listing(problems=[Problem(source.label, str(failure))], failure=failure)
    return listing


def join(parts: Iterable[tuple[Source, Listing]]) -> Listing:
    whole = Listing()
    for source, part in parts:
        whole.problems.extend(part.problems)
        whole.contested.update(part.contested)
        for skill_id in part.contested:
            whole.skills.pop(skill_id, None)
        for skill in part.skills.values():
            whole.add(skill, source.label)
    return whole


def by_bare_name(name: str, listing: Listing) -> Skill:
    """The one skill with this name."""
    matches = [skill.id for skill in listing.skills.values() if name in (skill.name, skill.id.rpartition("/")[2])]
    contested = [skill_id for skill_id in sorted(listing.contested) if skill_id.endswith(f"/{name}")]
    if contested:
        raise UnknownSkillError(contest(contested[0]))
    if len(matches) > 1:
        raise UnknownSkillError(f"{name} is ambiguous: it could be {' or '.join(matches[:10])}. Use the full id.")
    if not matches:
        raise UnknownSkillError(f"There is no skill {name}. {_advice(name, listing.skills)}{reasons(listing.problems)}")
    return listing.skills[matches[0]]


def reasons(problems: list[Problem]) -> str:
    """The first few problems, as lines to follow a message."""
    return "".join(f"\n{problem.source}: {problem.message}" for problem in problems[:5])


def _advice(name: str, skills: Mapping[str, Skill]) -> str:
    ids = {skill.name: skill.id for skill in skills.values()}
    close = [ids[match] for match in difflib.get_close_matches(name.rpartition("/")[2], ids)]
    return f"Did you mean {' or '.join(close)}?" if close else "`skillweaver skills` lists those there are."
