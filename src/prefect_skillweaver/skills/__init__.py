"""Skills, their sources, and the library that calls them."""
