"""The two skills that every library has, and that a language model carries out: the LLM step and the agent step."""

from collections.abc import Mapping
from typing import Any

from prefect_skillweaver.config.skills import Policy
from prefect_skillweaver.skills.model import Schema, Skill

TEXT: Schema = {"type": "string"}
_OUTPUT = {"type": "object", "description": "The JSON Schema of the answer. Without it, the answer is text."}
_DATA = {"description": "What the model works on, such as the result of an earlier step."}
_CALL = {"skill": TEXT, "arguments": {"type": "object"}, "error": {"type": ["string", "null"]}}


def agent_result(answer: Schema = TEXT) -> Schema:
    """The schema of what an agent gives: its answer, and the calls that it really made."""
    calls = {"type": "array", "items": {"type": "object", "properties": _CALL}}
    return {"type": "object", "properties": {"answer": answer, "calls": calls}, "required": ["answer", "calls"]}


AGENT_RESULT = agent_result()

ASK = Skill(
    id="llm/ask",
    name="ask",
    source="llm",
    kind="instructions",
    description="Have the language model summarise, extract from, classify or choose among data. It calls nothing.",
    input_schema={
        "type": "object",
        "properties": {"instruction": TEXT, "data": _DATA, "output": _OUTPUT},
        "required": ["instruction"],
        "additionalProperties": False,
    },
    output_schema=TEXT,
    policy=Policy(read_only=True),
)

AGENT = Skill(
    id="llm/agent",
    name="agent",
    source="llm",
    kind="instructions",
    description="Have the language model carry out an open-ended task, by calling skills in a loop.",
    input_schema={
        "type": "object",
        "properties": {
            "task": TEXT,
            "data": _DATA,
            "skills": {"type": "array", "items": TEXT, "description": "The ids, names or globs that it may call."},
            "output": _OUTPUT,
        },
        "required": ["task"],
        "additionalProperties": False,
    },
    output_schema=AGENT_RESULT,
)

BUILT_IN = {skill.id: skill for skill in (ASK, AGENT)}


def is_built_in(skill: Skill) -> bool:
    return skill.kind == "instructions" and skill.id in BUILT_IN


def is_ask(skill: Skill) -> bool:
    return is_built_in(skill) and skill.id == ASK.id


def is_agent(skill: Skill) -> bool:
    """Whether a model carries it out by calling other skills: the agent step, or a SKILL.md."""
    return skill.kind == "instructions" and not is_ask(skill)


def result_schema(skill: Skill, arguments: Mapping[str, Any]) -> Schema | None:
    """The schema of a call's result. That of a built-in skill follows the call's own `output`."""
    output = arguments.get("output")
    if not (is_built_in(skill) and isinstance(output, Mapping)):
        return skill.output_schema
    # The answer's own `$ref`s point at the root.
    return output if skill.id == ASK.id else {**agent_result(output), "$defs": output.get("$defs", {})}
