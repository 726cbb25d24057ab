"""Whatever is typed as a request, planning raises only the product's own errors."""

import random
from contextlib import suppress
from pathlib import Path

import prefect_skillweaver
from prefect_skillweaver import Plan, Router, SkillweaverError

WORDS = "load the sales data total by region top 5 rows filter above write report to and then before after don't it"
SIGNS = [*"\"'`“”{}[]()\\,.;:-$%#\n\t\0\u200b\u202e\u2028\ud800", "{{ x }}", "```", "\r\n", ""]
VALUES = ["²", "٣", "½", "İ", "ß", "수", "📦", "1e999", "9" * 5000, "-0", "1,2.3", "2024-13-45", "a.csv", "http://["]


def test_a_garbled_request_gets_a_plan_that_can_be_saved_or_one_of_the_products_errors():
    router = Router.from_config(Path(prefect_skillweaver.__file__).parent / "starter/skillweaver.toml")
    chance, plans = random.Random(0), []
    for _ in range(150):
        parts = [chance.choice(pool) for pool in chance.choices([WORDS.split(), SIGNS, VALUES], [6, 2, 1], k=10)]
        request = "".join(part + chance.choice(["", " ", " ", " "]) for part in parts[: chance.randint(1, 10)])
        with suppress(SkillweaverError):
            plans.append(router.plan(request).plan)
    assert any(plans)
    for plan in filter(None, plans):
        assert Plan.loads(plan.dumps()) == plan
