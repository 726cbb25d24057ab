"""The client of an OpenAI-compatible server, and the steps that a language model carries out."""
