"""The errors and the warning that are mlesuite's own."""


class DataError(ValueError):
    """Input that cannot be used. The message names the column, the row and the remedy.

    It is a `ValueError`.

    Examples
    --------
    >>> try:
    ...     ms.models.Exponential().fit([1.5, -0.2, 0.3])
    ... except ms.DataError as error:
    ...     print(error)
    Column 'y' must be zero or more, but is not at row 1. Use `Normal` or `StudentT` for signed data.
    """


class ArgumentError(DataError, TypeError):
    """An argument that a model or a batch does not take, or one that it lacks."""


class MissingRows(DataError):
    """Missing values inside the sample of a model that cannot skip a row."""


class OnlyHolidays(DataError):
    """A file whose rows have dates, and marks for missing values in place of every figure."""


class FitWarning(UserWarning):
    """A fit whose verdict is anything but `ok`, or that rests on a row which looks like an error in the data.

    The same words stay in the fit's `message`.

    Examples
    --------
    To make such a fit stop a script:

    >>> import warnings
    >>> warnings.simplefilter("error", ms.FitWarning)
    """


class SlowScanWarning(UserWarning):
    """A model's recursion cannot be turned into a fast loop. The message names the operation that prevents it.

    The results are the same, and the fit is some 30 times slower.

    Examples
    --------
    To accept the slow loop in silence:

    >>> import warnings
    >>> warnings.simplefilter("ignore", ms.SlowScanWarning)
    """


class LeftOut(DataError):
    """A portfolio holds a column for which the fit has no estimates."""
