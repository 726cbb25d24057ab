"""What is believed of a skill: its own word, then trusted hints, then the config."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from prefect_skillweaver.config.settings import CONFIG_NAME, Config
from prefect_skillweaver.skills.model import Problem, Skill

_HINTS = {"readOnlyHint": "read_only", "idempotentHint": "idempotent"}


def with_policy(skill: Skill, config: Config) -> Skill:
    changes: dict[str, Any] = {}
    server = config.servers.get(skill.source)
    if server and server.trust_hints:
        changes = {key: True for hint, key in _HINTS.items() if skill.hints.get(hint) is True}
    for pattern, override in config.skills.items():
        if _matches(skill.id, pattern):
            changes |= override.model_dump(exclude_unset=True)
    return replace(skill, policy=skill.policy.model_copy(update=changes)) if changes else skill


def idle_settings(config: Config, skills: Collection[Skill], servers: Collection[str]) -> Iterator[Problem]:
    """Tables of the config that apply to nothing: a misspelt one is a limit or a safeguard silently lost."""
    for pattern in config.skills:
        if not any(_matches(skill.id, pattern) for skill in skills):
            yield Problem(CONFIG_NAME, f'[skills."{pattern}"] matches no skill. It takes ids, such as "tools/*".')
    for name in sorted(config.servers.keys() - {*servers, *(skill.source for skill in skills)}):
        yield Problem(CONFIG_NAME, f"[servers.{name}] names no MCP server in the sources. Correct or remove it.")


def _matches(skill_id: str, pattern: str) -> bool:
    return skill_id == pattern or fnmatchcase(skill_id, pattern)
