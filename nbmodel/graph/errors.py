"""The errors that nbmodel raises on purpose."""


class NbmodelError(Exception):
    """An input or a call that cannot be used. The message names the cause and the remedy."""


class WeightsError(NbmodelError):
    """The values of a tensor cannot be read: its file is missing, short, off limits or has changed."""
