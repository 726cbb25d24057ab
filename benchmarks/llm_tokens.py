"""The prompt tokens of a plan on 2,209 skills, against listing every skill with its schema.

The prompts are the real planner's at its defaults: two decompositions, a reranking a sub-task, and the binding. A
scripted model splits each request into as many sub-tasks as its labels have, keeps retrieval's order, and needs no
repair. Tokens are SmolLM2's, with five more a message for the chat template.

CompSkillBench has 2,209 skills and no schemas. From each set with schemas, 2,209 skills are taken: those that the
sampled requests need, then others in the file's order. The listing is a JSON line a skill, with its name, description
and schemas.
"""

import argparse
import json
import random
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.harness import report, scratch_home
from prefect_skillweaver import Router
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.llm.scripted import Request, ScriptedServer

SKILLS, MESSAGE_TOKENS = 2209, 5
LISTED = ("name", "description", "input_schema", "output_schema")


def rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def script(case: dict[str, Any]) -> dict[str, Any]:
    words, count = case["query"].split(), len(case["steps"])
    pieces = [" ".join(words[len(words) * at // count : len(words) * (at + 1) // count]) for at in range(count)]

    def bind(request: Request) -> dict[str, Any]:
        firsts = {part: offer["anyOf"][0]["properties"] for part, offer in request.schema["properties"].items()}
        return {part: {"skill": first["skill"]["const"]} for part, first in firsts.items()}

    return {
        "decompose": {
            "subtasks": [step.get("description") or text for step, text in zip(case["steps"], pieces, strict=True)]
        },
        "rerank": lambda request: {"best": request.schema["properties"]["best"]["items"]["enum"][:3]},
        "bind": bind,
    }


def measure(folder: Path, sample: int, count: Callable[[str], int]) -> dict[str, Any]:
    cases = [case for case in rows(folder / "cases.jsonl") if case["steps"]]
    cases = random.Random(0).sample(cases, min(sample, len(cases)))
    needed = {step.get("skill") for case in cases for step in case["steps"]}
    skills = sorted(rows(folder / "skills.jsonl"), key=lambda skill: skill["name"] not in needed)[:SKILLS]
    listing = sum(count(json.dumps({key: skill[key] for key in LISTED if key in skill})) for skill in skills)
    totals = []
    with scratch_home() as home, ScriptedServer({}) as server:
        (home / "skills.jsonl").write_text("\n".join(map(json.dumps, skills)), encoding="utf-8")
        router = Router(home / "skills.jsonl", config=Config(llm=server.config()))
        for case in cases:
            server.script, server.requests = script(case), []
            router.plan(case["query"])
            messages = [message for request in server.requests for message in request.messages]
            totals.append(sum(count(message["content"]) + MESSAGE_TOKENS for message in messages))
    limit = listing / 100 if any("input_schema" in skill for skill in skills) else 4000
    return {
        "requests": len(cases),
        "listing": listing,
        "mean plan": round(statistics.mean(totals)),
        "largest plan": max(totals),
        "mean plan (% of listing)": 100 * statistics.mean(totals) / listing,
        "largest plan (% of listing)": 100 * max(totals) / listing,
        f"plans of {limit:,.0f} tokens or more": sum(total >= limit for total in totals),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="+", default=["compskillbench", "sealtools", "nestools"])
    parser.add_argument("--sample", type=int, default=100, help="requests a set")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")).compile()

    def count(text: str) -> int:
        return len(tokenizer.encode(text).ids)

    figures = {name: measure(options.data / name, options.sample, count) for name in options.sets}
    report("llm_tokens", figures, save=options.sample >= 100)


if __name__ == "__main__":
    main()
