"""`@speculative`: the front end for flows that users write themselves.

The `decorator` sends a task's calls to the `run` around it, which also hears of every other task. The run's scope
lives on a thread of its own (`engine`), since tasks ask from many threads and loops. The `registry` finds the task that
history names.
"""
