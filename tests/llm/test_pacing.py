import asyncio

import pytest

from prefect_skillweaver.llm import pacing
from prefect_skillweaver.llm.client import Model
from prefect_skillweaver.llm.pacing import FIRST_LIMIT, LEAST, Load, Pacer
from prefect_skillweaver.llm.prompts import user
from prefect_skillweaver.llm.scripted import Reply


async def no_metrics():
    return None


def test_load_is_read_from_the_metrics_of_vllm_and_llama_cpp():
    vllm = """# HELP vllm:num_requests_running Number of requests in model execution batches.
vllm:num_requests_running{engine="0",model_name="m"} 3.0
vllm:num_requests_running{engine="1",model_name="m"} 1.0
vllm:num_requests_waiting{engine="0",model_name="m"} 7.0
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 7.0
"""
    assert Load.parse(vllm) == Load(4, 7)
    assert Load.parse("llamacpp:requests_processing 4\nllamacpp:requests_deferred 2\n") == Load(4, 2)
    assert Load.parse("<html>Welcome</html>") is None


def crowd(pacer, ages, until):
    """Hold requests in flight until something is true; then give the order in which all were admitted."""
    order = []

    async def request(age, over):
        async with pacer.turn(age):
            order.append(age)
            await over.wait()

    async def main():
        over = asyncio.Event()
        requests = asyncio.gather(*(request(age, over) for age in ages))
        while len(order) < LEAST or not until(order):  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        over.set()
        await requests

    asyncio.run(main())
    return order


def test_the_oldest_loop_goes_first():
    order = crowd(Pacer(no_metrics), range(20, 0, -1), lambda order: True)
    assert order[FIRST_LIMIT:] == list(range(1, 21 - FIRST_LIMIT))


def test_the_limit_falls_to_what_a_queueing_server_runs_and_rises_on_one_with_room(monkeypatch):
    monkeypatch.setattr(pacing, "POLL_SECONDS", 0.001)

    async def queueing():
        return Load(running=4, waiting=4)

    async def roomy():
        return Load(running=int(large.limit), waiting=0)

    small, large = Pacer(queueing), Pacer(roomy)
    crowd(small, range(32), lambda order: small.limit != FIRST_LIMIT)
    crowd(large, range(100), lambda order: len(order) == 100)
    assert small.limit == 5
    assert large.limit >= 100


def test_without_metrics_a_late_first_token_lowers_the_limit_unless_its_prompt_is_long():
    pacer = Pacer(no_metrics)

    def judge(order):
        pacer.answered(0.1, size=1000)
        pacer.answered(2.0, size=30_000)
        unchanged = pacer.limit
        pacer.answered(2.0, size=1000)
        limits.extend([unchanged, pacer.limit])
        return True

    limits = []
    crowd(pacer, range(FIRST_LIMIT), judge)
    assert limits[0] == FIRST_LIMIT > limits[1]


def test_a_cancelled_request_gives_its_place_back():
    async def main():
        pacer = Pacer(no_metrics)

        async def request():
            async with pacer.turn(0):
                await asyncio.sleep(60)

        tasks = [asyncio.create_task(request()) for _ in range(3 * FIRST_LIMIT)]
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        async with asyncio.timeout(30), pacer.turn(0):
            return pacer._in_flight

    assert asyncio.run(main()) == 1


@pytest.mark.parametrize("metrics", [True, False])
def test_a_crowd_waits_here_and_not_in_the_servers_queue(serve, metrics):
    server = serve(lambda request: Reply("ok", seconds=0.05, writing=0.05), slots=2, metrics=metrics)
    model = Model(server.config())

    async def main():
        return await asyncio.gather(*(model.ask([user("Go.")], purpose="text") for _ in range(24)))

    assert asyncio.run(main()) == ["ok"] * 24
    assert server.longest_queue < 16
