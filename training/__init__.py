"""Rebuilds the weights of the embedded planner: `python -m training.train --data DIR`."""
