from benchmarks.kills import campaign


def test_killed_runs_resume_with_no_write_repeated_or_lost(prefect_api):
    counts = campaign(prefect_api, kills=4, seed=1)
    faults = ("repeated", "lost", "unknown, but not in flight", "lanes that mixed two answers of their read")
    assert counts["kills"] >= 4
    assert [counts[fault] for fault in faults] == [0, 0, 0, 0]
