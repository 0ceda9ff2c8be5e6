"""The one error and the one warning that are mlesuite's own."""


class DataError(ValueError):
    """Input that cannot be used. The message names the column, the row and the remedy."""


class FitWarning(UserWarning):
    """A fit whose verdict is anything but `ok`."""
