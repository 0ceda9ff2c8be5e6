"""The errors and the warning that are mlesuite's own."""


class DataError(ValueError):
    """Input that cannot be used. The message names the column, the row and the remedy."""


class ArgumentError(DataError, TypeError):
    """An argument that a model or a batch does not take, or one that it lacks."""


class MissingRows(DataError):
    """Missing values inside the sample of a model that cannot skip a row."""


class OnlyHolidays(DataError):
    """A file whose rows have dates, and marks for missing values in place of every figure."""


class FitWarning(UserWarning):
    """A fit whose verdict is anything but `ok`, or that rests on a row which looks like an error in the data."""


class SlowScanWarning(UserWarning):
    """A model's scan cannot be lowered to a fast loop. Its results are the same."""


class LeftOut(DataError):
    """A portfolio holds a column for which the fit has no estimates."""
