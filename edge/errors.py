"""The errors that users can put right."""


class InputError(Exception):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""


class UnusableFrameError(InputError):
    """One frame cannot be mapped. The run records the message as its reason and goes on."""


class IncompleteFileError(UnusableFrameError):
    """A still that is damaged, or that is still being written."""


class StoppedError(Exception):
    """A run had to stop early. All that it committed is safe, and the same run again goes on from there."""
