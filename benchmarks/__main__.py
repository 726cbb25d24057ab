"""Run every benchmark, then redraw the plots from `results/`. It needs an idle machine for 45 minutes."""

import argparse
import subprocess
import sys

from benchmarks import plots

PLAIN = ["overhead", "kills", "soak", "speculation", "speculation_load", "commands", "llm_planning", "llm_pacing"]
WITH_DATA = ["search_recall", "llm_tokens", "llm_agent"]
WITH_RECIPE = ["search_speed", "routing_speed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder of evaluation sets; without it, those that need it are left out")
    parser.add_argument("--recipe-python", default=sys.executable, help="a Python that has sentence-transformers")
    parser.add_argument("--plots-only", action="store_true")
    options = parser.parse_args()
    jobs = [[name] for name in PLAIN]
    if options.data:
        jobs += [[name, "--data", options.data] for name in WITH_DATA]
        jobs += [[name, "--data", options.data, "--recipe-python", options.recipe_python] for name in WITH_RECIPE]
    for name, *arguments in [] if options.plots_only else jobs:
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
    plots.draw()


if __name__ == "__main__":
    main()
