"""Train the planner: `uv run --with torch python -m training.train --data DIR [--report]`."""

import argparse
import gc
from itertools import chain
from pathlib import Path

from prefect_skillweaver.router.network import WEIGHTS
from training import corpus
from training.folds import Training
from training.report import Report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of evaluation sets")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--size", type=int, default=6000, help="how many everyday requests to generate")
    parser.add_argument("--report", action="store_true", help="print held-out figures and ablations")
    parser.add_argument("--without", nargs="*", default=(), help="origins to leave out of the weights, as `phrased`")
    arguments = parser.parse_args()
    gc.disable()  # Millions of rows stay alive, and the collector would walk them again and again.
    examples = [example for name in corpus.LABELLED for example in corpus.labelled(arguments.data, name)]
    training = Training(examples + corpus.generated(arguments.data, arguments.size))
    training.run()
    training.weights(tuple(arguments.without)).save(arguments.out)
    if arguments.report:
        report = Report(training, arguments.data)
        for line in chain(report.cross_validated(), report.ablated(), *map(report.left_out, corpus.LABELLED)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
