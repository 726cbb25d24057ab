"""Speculation in a compiled flow, on a real Prefect server."""

from prefect_skillweaver import Library, Plan, compile_flow, skill


def test_a_second_run_starts_its_reads_early_and_never_its_write(prefect_api, monkeypatch):
    monkeypatch.setenv("SKILLWEAVER_SPECULATION__MIN_SECONDS", "0")
    events, first = [], [1]

    @skill(read_only=True, max_age=300)
    async def start() -> int:
        events.append("start")
        return first[0]

    @skill(read_only=True, max_age=300)
    async def double(number: int) -> int:
        events.append(f"double {number}")
        return number * 2

    async def store(number: int) -> int:
        events.append(f"store {number}")
        return number

    steps = [
        {"id": "start", "skill": "start"},
        {"id": "double", "skill": "double", "arguments": {"number": {"$step": "start"}}},
        {"id": "store", "skill": "store", "arguments": {"number": {"$step": "double"}}},
    ]
    flow = compile_flow(Plan.from_dict({"steps": steps}), Library(start, double, store))

    def run():
        events.clear()
        return flow()["store"], list(events)

    assert run() == (2, ["start", "double 1", "store 2"])
    assert run() == (2, ["double 1", "start", "store 2"])
    first[0] = 5
    assert run() == (10, ["double 1", "start", "double 5", "store 10"])
