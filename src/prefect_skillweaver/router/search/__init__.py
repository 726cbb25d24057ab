"""Ranking skills for a whole request: its parts, the evidence for each, and the optional models."""
