import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from prefect_skillweaver import Library, skill
from prefect_skillweaver.errors import NotSentError


def test_concurrency_holds_across_threads_and_libraries(call):
    running, counts, pair = [], [], threading.Barrier(2, timeout=60)

    @skill(concurrency=2)
    def limited():
        running.append(1)
        pair.wait()
        time.sleep(0.01)
        counts.append(len(running))
        running.pop()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: call(Library(limited), "limited"), range(12)))
    assert max(counts) == 2


def test_a_wide_fan_out_of_sync_skills_runs_side_by_side():
    everyone = threading.Barrier(100, timeout=60)

    def meet():
        return everyone.wait()

    async def main():
        return await asyncio.gather(*(library.call(library.get("meet"), {}) for _ in range(100)))

    library = Library(meet)
    assert sorted(asyncio.run(main())) == list(range(100))


def test_calls_past_the_rate_wait_for_the_next_second():
    @skill(rate=3)
    async def tick():
        return time.monotonic()

    async def main():
        return await asyncio.gather(*(library.call(library.get("tick"), {}) for _ in range(4)))

    library, start = Library(tick), time.monotonic()
    assert max(asyncio.run(main())) - start >= 0.99


def test_a_cancelled_write_keeps_its_slot_and_a_cancelled_waiter_never_runs():
    log, started, finish = [], threading.Event(), threading.Event()

    @skill(concurrency=1)
    def save(name: str):
        log.append(f"start {name}")
        started.set()
        finish.wait(60)
        log.append(f"end {name}")

    async def main():
        a, b, c = (asyncio.create_task(library.call(library.get("save"), {"name": name})) for name in "abc")
        await asyncio.to_thread(started.wait, 60)
        b.cancel()
        a.cancel()
        await asyncio.sleep(0.05)
        finish.set()
        await c

    library = Library(save)
    asyncio.run(main())
    assert log == ["start a", "end a", "start c", "end c"]


@pytest.mark.parametrize(
    ("policy", "admitted"),
    [
        ({}, 0),
        ({"read_only": True}, 0),
        ({"max_age": 5}, 0),
        ({"read_only": True, "max_age": 5}, 5),
        ({"read_only": True, "max_age": 5, "concurrency": 1}, 0),
        ({"read_only": True, "max_age": 5, "concurrency": 3}, 2),
        ({"read_only": True, "max_age": 5, "rate": 0.5}, 0),
    ],
)
def test_early_calls_never_queue_and_leave_room(policy, admitted):
    @skill(**policy)
    async def look():
        await asyncio.sleep(0)

    async def main():
        calls = (library.call(library.get("look"), {}, early=True) for _ in range(5))
        return await asyncio.gather(*calls, return_exceptions=True)

    library = Library(look)
    assert [type(result) for result in asyncio.run(main())].count(NotSentError) == 5 - admitted
