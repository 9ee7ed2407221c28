"""What goes wrong with engines. Kept apart so that the command line can catch it without loading numpy."""


class EngineError(Exception):
    """A back end is missing, cannot build or load a graph, or gives wrong answers."""
