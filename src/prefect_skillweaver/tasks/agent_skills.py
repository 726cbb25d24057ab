"""Which skills an agent is offered. That is settled before its first turn, so nothing that it reads adds one."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from prefect_skillweaver.errors import NotSentError, UnknownSkillError
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

if TYPE_CHECKING:
    from prefect_skillweaver.router.index import SkillIndex

_MCP_NAME = re.compile(r"mcp__(?P<server>.+?)(?:__(?P<tool>.+))?")

logger = logging.getLogger(__name__)


def offered(library: Library, agent: Skill, allowed: Sequence[str] | None, task: str) -> list[Skill]:
    """The allowed skills, or all; and of many, those nearest to the task. An agent that only reads gets only reads."""
    pool = library.skills.values() if allowed is None else _named(library, agent, allowed)
    usable = [
        skill
        for skill in pool
        if skill.kind in ("python", "mcp") and (skill.policy.read_only or not agent.policy.read_only)
    ]
    limit = library.config.llm.agent.max_skills
    if len(usable) <= limit:
        return usable
    return [hit.skill for hit in _index(library).search(task, limit=limit, candidates=[skill.id for skill in usable])]


def _named(library: Library, agent: Skill, names: Sequence[str]) -> list[Skill]:
    found = {name: _matches(library, name) for name in names}
    if missing := ", ".join(name for name, skills in found.items() if not skills):
        # A SKILL.md written for another agent names that agent's own tools too, and may do without them.
        if not agent.allowed_tools or not any(found.values()):
            raise NotSentError(f"{agent.id} may call {missing}, and the library has no such skill. Add or correct it.")
        logger.warning("%s may call %s, and the library has no such skill. It goes without.", agent.id, missing)
    return list(dict.fromkeys(skill for skills in found.values() for skill in skills))


def _matches(library: Library, name: str) -> list[Skill]:
    """`Bash(git add:*)` matches nothing: its limit on the arguments could not be kept."""
    if served := _MCP_NAME.fullmatch(name):
        name = f"{served['server']}/{served['tool'] or '*'}"
    if "*" in name:
        return [skill for skill in library.skills.values() if fnmatchcase(skill.id, name)]
    with suppress(UnknownSkillError):
        return [library.get(name)]
    return []


@lru_cache(maxsize=4)
def _index(library: Library) -> "SkillIndex":
    from prefect_skillweaver.router.index import SkillIndex

    return SkillIndex(library)
