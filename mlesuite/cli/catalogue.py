"""The models' options, known without PyMC. Written by `python -m mlesuite.cli.write_catalogue`."""

# ruff: noqa: E501
# fmt: off
from mlesuite.cli.description import DataArgument, Description, InnerModel, Setting

MODELS: dict[str, Description | None] = {
    'APARCH': Description('APARCH', 'Returns whose volatility, to the power `delta`, follows past `(|e| - gamma e)^delta`.\n\nThat is `|e|^delta` times `(1 - gamma)^delta` for a rise and `(1 + gamma)^delta` for a fall, which\nis how it is computed. `stationary=False` lifts the cap of one on persistence.', (
        Setting('p', (int,), '1', required=False),
        Setting('q', (int,), '1', required=False),
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('ar', (int,), '0', required=False),
        Setting('ma', (int,), '0', required=False),
        Setting('dist', ('normal', 't', 'skewt', 'ged',), 'normal', required=False),
        Setting('stationary', (bool,), 'true', required=False),
        Setting('in_mean', ('volatility', 'variance', None,), 'none', required=False),
    ), (DataArgument(name='X', required=False), DataArgument(name='variance_x', required=False))),
    'Bates': Description('Bates', "Heston's model with Poisson jumps in the price, whose logs are normal.", (
        Setting('errors', ('normal', 't',), 'normal', required=False),
    ), ()),
    'BetaTEGARCH': Description('BetaTEGARCH', 'Student t returns whose log scale follows its own score, which is bounded, so that an outlier moves it little.\n\n`omega` is the mean log scale, at which the recursion starts. With a positive `kappa_star`, falls weigh more.', (
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('ar', (int,), '0', required=False),
        Setting('ma', (int,), '0', required=False),
        Setting('in_mean', ('volatility', 'variance', None,), 'none', required=False),
    ), (DataArgument(name='X', required=False), DataArgument(name='variance_x', required=False))),
    'CCC': Description('CCC', 'A book whose assets each follow a `margin`, with constant correlations.', (
        Setting('margin', (InnerModel,), 'GARCH()', required=False),
        Setting('dist', ('normal', 't',), 'normal', required=False),
        Setting('likelihood', ('auto', 'full', 'composite',), 'auto', required=False),
    ), ()),
    'CIR': Description('CIR', "A positive rate or spread that reverts to `theta`, with a variance in proportion to its level.\n\nOne series is fitted by its exact transition distribution, and a frame of zero yields by the Kalman filter's\nquasi-likelihood. Feller's condition (a `feller_ratio` of at least one) is reported, never imposed.\nRates are decimals, and `kappa` and `sigma` are per year.", (
        Setting('dt', (float,), None, required=True),
    ), ()),
    'ComponentGARCH': Description('ComponentGARCH', 'Returns whose variance reverts quickly (`alpha + beta`) to a trend, which itself reverts slowly (`rho`).\n\nThe support, `alpha + beta <= rho <= 1` and `phi <= beta`, keeps both the variance and its trend positive.', (
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('ar', (int,), '0', required=False),
        Setting('ma', (int,), '0', required=False),
        Setting('dist', ('normal', 't', 'skewt', 'ged',), 'normal', required=False),
        Setting('in_mean', ('volatility', 'variance', None,), 'none', required=False),
    ), (DataArgument(name='X', required=False), DataArgument(name='variance_x', required=False))),
    'DCC': Description('DCC', 'A book whose assets each follow a `margin`, and whose correlations follow their standardised residuals.\n\nIf `asymmetric`, joint falls raise them more than joint rises. `likelihood="auto"` is `"full"` up to 50 columns, and\nbeyond that the `"composite"` of pairs.', (
        Setting('margin', (InnerModel,), 'GARCH()', required=False),
        Setting('dist', ('normal', 't',), 'normal', required=False),
        Setting('asymmetric', (bool,), 'false', required=False),
        Setting('likelihood', ('auto', 'full', 'composite',), 'auto', required=False),
    ), ()),
    'DynamicRegression': Description('DynamicRegression', 'A regression whose intercept (the level) and slopes drift. Each uses up one observation.\n\nTo hold one still, fix its scale at zero.', (
        Setting('intercept', (bool,), 'true', required=False),
    ), (DataArgument(name='X', required=False),)),
    'EGARCH': Description('EGARCH', 'Returns whose log-variance follows the size (`alpha`) and the sign (`gamma`) of past innovations.\n\n`alpha` and `beta` are never negative: beyond that the filter is not invertible, and short samples\nhave no regular maximum. `stationary=False` lifts the cap of one on the sum of the `beta`.', (
        Setting('p', (int,), '1', required=False),
        Setting('q', (int,), '1', required=False),
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('ar', (int,), '0', required=False),
        Setting('ma', (int,), '0', required=False),
        Setting('dist', ('normal', 't', 'skewt', 'ged',), 'normal', required=False),
        Setting('stationary', (bool,), 'true', required=False),
        Setting('in_mean', ('volatility', 'variance', None,), 'none', required=False),
    ), (DataArgument(name='X', required=False), DataArgument(name='variance_x', required=False))),
    'EWMA': Description('EWMA', 'Returns of mean zero, whose variance or covariance is a moving average of their past squares and products.\n\n`decay` is estimated unless it is given. RiskMetrics takes 0.94 for daily returns.', (
        Setting('dist', ('normal', 't',), 'normal', required=False),
        Setting('likelihood', ('auto', 'full', 'composite',), 'auto', required=False),
        Setting('decay', (float, None,), 'none', required=False),
    ), ()),
    'Exponential': Description('Exponential', 'Waiting times with density rate * exp(-rate * y).', (
    ), ()),
    'FIGARCH': Description('FIGARCH', 'Returns whose variance has long memory: the weight of a squared shock falls as its lag to the power `-1 - d`.\n\nThe weights are cut off after `truncation` lags. The support is that of `arch`, within which none is negative.', (
        Setting('truncation', (int,), '1000', required=False),
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('ar', (int,), '0', required=False),
        Setting('ma', (int,), '0', required=False),
        Setting('dist', ('normal', 't', 'skewt', 'ged',), 'normal', required=False),
        Setting('in_mean', ('volatility', 'variance', None,), 'none', required=False),
    ), (DataArgument(name='X', required=False), DataArgument(name='variance_x', required=False))),
    'FactorAnalysis': Description('FactorAnalysis', '`k` independent standard normal factors, and independent noise in each column.', (
        Setting('k', (int,), None, required=True),
        Setting('rotation', ('varimax', None,), 'none', required=False),
    ), ()),
    'FactorRegression': Description('FactorRegression', 'Excess returns of one asset or many, linear in observed factors, with correlated normal errors.', (
    ), (DataArgument(name='factors', required=False),)),
    'GARCH': Description('GARCH', 'Returns whose variance follows `p` past squared shocks and `q` past variances.\n\n`stationary=False` lifts the cap of one on persistence.', (
        Setting('p', (int,), '1', required=False),
        Setting('q', (int,), '1', required=False),
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('ar', (int,), '0', required=False),
        Setting('ma', (int,), '0', required=False),
        Setting('dist', ('normal', 't', 'skewt', 'ged',), 'normal', required=False),
        Setting('stationary', (bool,), 'true', required=False),
        Setting('in_mean', ('volatility', 'variance', None,), 'none', required=False),
    ), (DataArgument(name='X', required=False), DataArgument(name='variance_x', required=False))),
    'GEV': Description('GEV', "The largest losses of equal blocks, such as years, as generalised extreme values.\n\nA positive `shape` is a heavy tail. SciPy's `c` is minus the shape.", (
    ), ()),
    'GJR': Description('GJR', 'GARCH in which a fall weighs `alpha + gamma`, and a rise `alpha`.\n\n`stationary=False` lifts the cap of one on persistence.', (
        Setting('p', (int,), '1', required=False),
        Setting('q', (int,), '1', required=False),
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('ar', (int,), '0', required=False),
        Setting('ma', (int,), '0', required=False),
        Setting('dist', ('normal', 't', 'skewt', 'ged',), 'normal', required=False),
        Setting('stationary', (bool,), 'true', required=False),
        Setting('in_mean', ('volatility', 'variance', None,), 'none', required=False),
    ), (DataArgument(name='X', required=False), DataArgument(name='variance_x', required=False))),
    'GeneralizedPareto': Description('GeneralizedPareto', 'Losses whose excesses over a `threshold` are generalised Pareto. A positive `shape` is a heavy tail.\n\nPass all the losses, as positive numbers. Those at or below the threshold count only in the rate of exceedances.', (
        Setting('threshold', (float,), None, required=True),
    ), ()),
    'HAR': Description('HAR', 'A realised measure, or its log, on its own means over the last day, week and month, or other `lags`.', (
        Setting('lags', (tuple[int, ...],), '1,5,22', required=False),
    ), ()),
    'Heston': Description('Heston', "A variance that reverts to `theta`, with shocks that are correlated with the price's.\n\nQuotes of several dates share every parameter but `v0`.", (
        Setting('errors', ('normal', 't',), 'normal', required=False),
    ), ()),
    'HullWhite': Description('HullWhite', 'Each zero curve is the forward curve that the last one implied, plus a drift, one shock and noise.\n\nThe forward curve is interpolated, and the filter estimates the lasting error of that as the state `roll_error`.\nIt takes a frame of zero yields in decimals, with a column for each maturity.', (
        Setting('dt', (float,), None, required=True),
    ), ()),
    'LocalLevel': Description('LocalLevel', "A random walk seen with noise. Its first value is unknown, and uses up one observation.\n\n`sigma_obs` and `sigma_level` are standard deviations in the data's units. Values may be missing.", (
    ), ()),
    'MarkovSwitching': Description('MarkovSwitching', 'Normal observations in `k` regimes, each with its own `"mean"`, `"variance"` or both.\n\nSeveral series share one chain, and have a covariance matrix `cov` in place of `sigma`. The coefficients `beta` of\nregressors `X` are part of the mean. With `ar`, deviations from the regimes\' means follow an autoregression of that\norder. Regimes stand in rising order of `sigma` or of the determinant of `cov`, or of `mu` where only it switches.', (
        Setting('k', (int,), '2', required=False),
        Setting('switching', (str, tuple[str, ...],), 'mean,variance', required=False),
        Setting('ar', (int,), '0', required=False),
    ), (DataArgument(name='X', required=False),)),
    'Merton': Description('Merton', 'A firm whose `equity`, seen every `dt` years or as its dates say, is a call on its assets, struck at its `debt`.\n\nThe debt is always due in `maturity` years. A column of that name, which may vary, replaces the default.\nDebt that is issued or repaid, at its market price, adds to the assets or takes from them, and is no return.', (
        Setting('dt', (float,), None, required=True),
        Setting('maturity', (float,), '1.0', required=False),
    ), ()),
    'MertonSpreads': Description('MertonSpreads', "Credit `spread` by `maturity`, with normal errors, for a firm of given `leverage` and asset volatility.\n\n`leverage` is Merton's: the debt, discounted at the safe rate, over the value of the assets.", (
    ), ()),
    'MultivariateT': Description('MultivariateT', 'Independent rows from a multivariate t. Give `nu` to fix the degrees of freedom.', (
        Setting('nu', (float, None,), 'none', required=False),
    ), ()),
    'NelsonSiegel': Description('NelsonSiegel', 'Zero yields as a level, a slope and a curvature, each an AR(1), seen every `dt` years.\n\nIt takes a frame of zero yields in decimals, with a column for each of three or more maturities. Cells may be\nmissing. `decay` is per year, `phi` and `sigma` are per step of `dt`, and each column has its own `noise`.', (
        Setting('dt', (float,), None, required=True),
    ), ()),
    'Normal': Description('Normal', 'Independent normal observations. For a known variance, fit with `fixed={"sigma": ...}`.', (
    ), ()),
    'RealizedGARCH': Description('RealizedGARCH', "Returns whose log-variance follows a realised measure, which has an equation of its own.\n\n`realized` is any positive measure of each period's variance, in any units. The likelihood is that of the\nreturns and the log of the measure together.", (
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('dist', ('normal', 't', 'skewt',), 'normal', required=False),
    ), (DataArgument(name='realized', required=False),)),
    'Regression': Description('Regression', 'A linear mean with independent errors: `"normal"` (least squares), `"t"` or `"huber"`.', (
        Setting('errors', ('normal', 't', 'huber',), 'normal', required=False),
        Setting('intercept', (bool,), 'true', required=False),
    ), (DataArgument(name='X', required=False),)),
    'SABR': Description('SABR', 'One smile, of a forward whose volatility is lognormal.', (
        Setting('errors', ('normal', 't',), 'normal', required=False),
        Setting('beta', (float, None,), '0.5', required=False),
        Setting('shift', (float,), '0.0', required=False),
        Setting('vol', ('lognormal', 'normal',), 'lognormal', required=False),
    ), ()),
    'StateSpace': None,
    'StochasticVolatility': Description('StochasticVolatility', 'Returns whose log-variance is an autoregression with shocks of its own. It is integrated out.', (
        Setting('mean', ('constant', 'zero',), 'constant', required=False),
        Setting('dist', ('normal', 't',), 'normal', required=False),
        Setting('leverage', (bool,), 'false', required=False),
    ), ()),
    'StudentT': Description('StudentT', 'Independent Student-t observations. `sigma` is the scale, which is below the standard deviation.', (
    ), ()),
    'Uniform': Description('Uniform', 'Observations that are uniform between 0 and `upper`.', (
    ), ()),
    'Vasicek': Description('Vasicek', 'A rate or a spread that reverts to `theta` with normal shocks, seen every `dt` years.\n\nOne series is fitted by its exact transition distribution, and a frame of zero yields by the Kalman filter.\nRates are decimals, and `kappa` and `sigma` are per year.', (
        Setting('dt', (float,), None, required=True),
    ), ()),
}
