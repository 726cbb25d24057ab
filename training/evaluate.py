"""Print the planner's answers for a set, a JSON line a request: `python -m training.evaluate SET --weights FILE`."""

import argparse
import json
from pathlib import Path

from prefect_skillweaver.router.embedded import EmbeddedPlanner
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.network import WEIGHTS, load_weights
from prefect_skillweaver.skills.library import Library
from training.train import FOLDS, read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of skills.jsonl and cases.jsonl")
    parser.add_argument("--weights", type=Path, default=WEIGHTS)
    parser.add_argument("--fold", type=int, choices=range(FOLDS), help="only the requests that --hold-out left out")
    arguments = parser.parse_args()
    library = Library(arguments.folder / "skills.jsonl")
    planner = EmbeddedPlanner(library, SkillIndex(library), load_weights(arguments.weights))
    for at, case in enumerate(read_lines(arguments.folder / "cases.jsonl")):
        if arguments.fold in (None, at % FOLDS):
            print(
                json.dumps(
                    {"id": case["id"]} | planner.plan(case["query"], candidates=case.get("candidates")).to_dict()
                )
            )


if __name__ == "__main__":
    main()
