"""Speculation in a compiled flow, on a real Prefect server."""

from prefect.filesystems import LocalFileSystem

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


def test_history_in_prefect_storage_reaches_a_worker_with_an_empty_disk(prefect_api, monkeypatch, tmp_path, caplog):
    LocalFileSystem(basepath=str(tmp_path / "bucket")).save("history", overwrite=True)
    monkeypatch.setenv("SKILLWEAVER_SPECULATION__MIN_SECONDS", "0")
    order = []

    @skill(read_only=True, max_age=300)
    async def read(key: int) -> int:
        order.append(key)
        return key + 1

    first = {"id": "first", "skill": "read", "arguments": {"key": 0}}
    plan = Plan.from_dict({"steps": [first, first | {"id": "second", "arguments": {"key": {"$step": "first"}}}]})

    def starts_early(worker, block="local-file-system/history"):
        monkeypatch.setenv("SKILLWEAVER_HOME", str(tmp_path / worker))
        monkeypatch.setenv("SKILLWEAVER_SPECULATION__HISTORY_STORAGE", block)
        assert compile_flow(plan, Library(read))()["second"] == 2
        return order[-2:] == [1, 0]

    assert [starts_early("one"), starts_early("two")] == [False, True]
    next((tmp_path / "bucket").iterdir()).write_text("damaged")
    assert [starts_early("three"), starts_early("four")] == [False, True]
    assert not starts_early("five", "local-file-system/missing")
    assert "history was not loaded" in caplog.text
