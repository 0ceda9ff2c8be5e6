from .garch import GARCH as GARCH
from .location_scale import Normal as Normal
from .location_scale import StudentT as StudentT
from .multivariate_t import MultivariateT as MultivariateT
from .positive import Exponential as Exponential
from .positive import Uniform as Uniform
from .regression import Regression as Regression
