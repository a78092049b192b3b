"""The one way in which a benchmark fails."""


class BenchError(Exception):
    """A wrong answer, or something that keeps a benchmark from running. The message is for the user."""
