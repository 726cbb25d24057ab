"""Starting read-only calls before they are confirmed, and committing them only when that changes nothing.

A front end (`lookahead`, for plans) asks the `predictors`, which learn from `history`, and hands predictions to a
scope (`speculator`). The `scheduler` picks which to launch, the `quarantine` holds them, `freshness` says whether a
write has spoilt them, and the `account` records what became of each.

All time is the event loop's, so a loop with a simulated clock drives the engine unchanged.
"""
