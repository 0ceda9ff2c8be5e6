from . import models as models
from .base.errors import DataError as DataError
from .base.errors import FitWarning as FitWarning
from .files.returns import log_returns as log_returns
from .files.table import read_table as read_table
