from . import models as models
from .base.errors import DataError as DataError
from .base.errors import FitWarning as FitWarning
