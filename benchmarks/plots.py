"""Draw the headline ratios from `results/`."""

import json
from pathlib import Path

from benchmarks.harness import RESULTS

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "speed.png"
SUBMIT = "times faster than .submit"
# A label, a results file, and the keys that lead to its ratio.
RATIOS = [
    ("Five recurring reads, against .submit", "speculation", "chain", "HTTP", "plan, 9 in 10", SUBMIT),
    ("Search, choose, fetch, against .submit", "speculation", "choice", "HTTP", "plan, 8 in 10", SUBMIT),
    ("A step of a chain, against .submit", "overhead", "chain of 100", f"plan, {SUBMIT}"),
    ("A step of a fan-out, against .submit", "overhead", "fan-out of 200", f"plan, {SUBMIT}"),
    ("Passing 10 MB, against .submit", "overhead", "large result", f"plan, {SUBMIT}"),
    ("A cold search, against the paper's recipe", "search_speed", "2,209 skills", "cold search", "times faster"),
    ("Building the index, against the recipe", "search_speed", "2,209 skills", "cold build", "times faster"),
]


def draw() -> None:
    from matplotlib.figure import Figure

    ratios = {}
    for label, name, *keys in RATIOS:
        value = json.loads((RESULTS / f"{name}.json").read_text())["figures"]
        for key in keys:
            value = value[key]
        ratios[label] = value
    figure = Figure(figsize=(8, 0.4 * len(ratios) + 0.8), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color="#2a7f9e")
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios.values()], padding=3)
    axes.set(xscale="log", xlim=(1, 2 * max(ratios.values())), xlabel="times faster")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, dpi=110)
