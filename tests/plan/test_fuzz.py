"""Whatever a plan holds, loading and checking it raise only the product's own errors."""

import copy
import os
import random
from collections import Counter
from dataclasses import dataclass

from prefect_skillweaver import Library, Plan, SkillweaverError, check, skill
from prefect_skillweaver.plan import document
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.drift import with_schemas

CASES = int(os.environ.get("PLAN_FUZZ_CASES", 600))


@dataclass
class Order:
    id: int
    late: bool


@skill(read_only=True)
def list_orders(customer: str, limit: int = 10, tags: list[str] | None = None) -> list[Order]: ...
def ticket(title: str, order: Order | None = None, due: str = "") -> str: ...


SOUND = """
parameters:
  who: {type: string, default: ana, enum: [ana, ben], pattern: "^[a-z]+$", description: A customer}
  tags: {type: array, items: {type: string}, default: [a]}
steps:
  - id: orders
    skill: list_orders
    arguments: {customer: {$param: who}, limit: 5, tags: {$param: tags}}
    retries: 1
  - id: tickets
    skill: ticket
    for_each: {$step: orders, $path: "[?late]"}
    when: {$step: orders, $path: "[0].late"}
    after: [orders]
    arguments:
      title: {$template: "{0} {1}", $refs: [{$item: id}, {$literal: x}]}
      order: {$item: "@"}
      due: {$date: {days: 1, hour: 9}, $format: "%Y"}
  - id: mood
    skill: llm/ask
    arguments: {instruction: Classify, data: {$step: tickets}, output: {type: object, properties: {a: {type: string}}}}
  - {id: last, skill: ticket, arguments: {title: {$step: mood, $path: a}}}
"""
KEYS = "$step $path $item $param $template $refs $date $format $literal $ref type items enum anyOf properties default"
PATHS = ["@", "*", "[*].id", "[::0]", "[-9]", "length(@)", "nope(@)", "length()", "{a: id}", "a || `1`", "!a", "&a"]
TEXTS = ["", " ", "orders", "tickets", "who", "{9}", "{", "(", "%", "#", "#/a", "\0", "\ud800", "array", "é", "00420"]
ATOMS = [None, True, 0, -1, 1.5, 1e308, 10**30, 10**400, [], {}, [[]], *PATHS, *TEXTS]


def places(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


def damaged(sound, chance):
    data = copy.deepcopy(sound)
    for _ in range(chance.randint(1, 2)):
        (holder, key), (other, other_key) = chance.choices(list(places(data)), k=2)
        value = copy.deepcopy(chance.choice([other[other_key], *chance.choices(ATOMS, k=3)]))
        holder[chance.choice(KEYS.split()) if isinstance(holder, dict) and chance.random() < 0.3 else key] = value
    return data


def test_a_damaged_plan_gets_findings_or_one_of_the_products_errors():
    library, chance, endings = Library(list_orders, ticket), random.Random(0), Counter()
    sound = document.loads(with_schemas(Plan.loads(SOUND), library).dumps())
    for _ in range(CASES):
        text = document.dumps_json(damaged(sound, chance))
        try:
            plan = Plan.loads(text)
            faulty = any(finding.severity == "error" for finding in check(plan, library))
            endings["findings" if faulty else "sound"] += 1
            if not faulty:
                parameter_values(plan, {})
        except SkillweaverError:
            endings["refused"] += 1
        except Exception as error:
            error.add_note(ascii(text))
            raise
    assert min(endings[ending] for ending in ("findings", "sound", "refused")) > CASES // 20
