"""Pictures for the models of many assets."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib.axis import Axis
from scipy.special import chdtri, fdtri

import mlesuite as ms
from mlesuite.inference.hypotheses import critical
from mlesuite.results.figures import BLUE, GREY, ORANGE, RED, Figure, dots, panels, text, time_axis

MOST_NAMES = 40


def distances(fit: ms.Fit) -> Figure:
    figure, axes = panels("WWQ", fit.model.title, (11, 4))
    states, nu, (n, d) = fit.states, fit.point["nu"], fit.data.y.shape
    dots(axes["W"], time_axis(axes["W"], states.index), states["weight"], alpha=0.6)
    axes["W"].axhline(1, color=GREY, lw=1, label="the weight in sample moments")
    axes["W"].set(title="Each row's weight", ylim=(0, 1.15 * states["weight"].max()))
    axes["W"].legend(frameon=False, loc="upper left")

    probabilities, observed = (np.arange(n) + 0.5) / n, np.sqrt(np.sort(states["distance"]))
    normal = np.sqrt(chdtri(d, 1 - probabilities))
    dots(axes["Q"], normal, observed, label="observed")
    axes["Q"].plot(normal, np.sqrt(d * fdtri(d, min(nu, 1e6), probabilities)), color=ORANGE, label="fitted t")
    axes["Q"].plot(normal, normal * observed[n // 2] / normal[n // 2], "--", color=GREY, label="a normal")
    axes["Q"].set(title="Distance from the centre", xlabel="quantile under a normal", ylabel="Mahalanobis distance")
    axes["Q"].legend(frameon=False)
    return figure


def alphas(fit: ms.Fit) -> Figure:
    assets, alpha = fit.data.names, fit.point["alpha"]
    figure, axes = panels("AM", fit.model.title, (10.5, _height(assets)))
    reach = critical(0.95) * np.nan_to_num(fit.errors[: len(assets)])
    colours = np.where(abs(alpha) > reach, RED, BLUE).tolist()
    axes["A"].hlines(range(len(assets)), alpha - reach, alpha + reach, colours, lw=1.2, alpha=0.7)
    axes["A"].scatter(alpha, range(len(assets)), 16, colours)
    axes["A"].axvline(0, color=GREY, lw=1)
    axes["A"].set(title="Alphas with 95% intervals (red excludes zero)", ylim=(len(assets) - 0.5, -0.5))
    _name(axes["A"].yaxis, assets)

    explained, means = fit.point["beta"] @ fit.data["factors"].mean(axis=0), fit.data.y.mean(axis=0)
    axes["M"].scatter(explained, means, 16, colours)
    ends = [min(explained.min(), means.min()), max(explained.max(), means.max())]
    axes["M"].plot(ends, ends, color=ORANGE, lw=1.2)
    axes["M"].set(title="On the line, alpha is zero", xlabel="beta times the factors' means", ylabel="mean return")
    for asset, *where in zip(assets if len(assets) <= 12 else [], explained, means):
        axes["M"].annotate(text(asset), (where[0], where[1]), (4, 3), textcoords="offset points", fontsize="small")
    return figure


def loadings(fit: ms.Fit) -> Figure:
    assets, point = fit.data.names, fit.point
    figure, axes = panels("LE", fit.model.title, (10.5, _height(assets)))
    sd = np.sqrt((point["loading"] ** 2).sum(axis=1) + point["uniqueness"])
    standardised = point["loading"] / sd[:, None]
    image = axes["L"].imshow(standardised, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    figure.colorbar(image, ax=axes["L"])
    axes["L"].set(title="Correlation with each factor", xlabel="factor", xticks=range(standardised.shape[1]))
    _name(axes["L"].yaxis, assets)
    for (i, j), value in np.ndenumerate(standardised if len(assets) <= 25 and standardised.shape[1] <= 6 else []):
        axes["L"].text(j, i, f"{value:.2f}", ha="center", va="center", color="white" if abs(value) > 0.6 else "black")

    implied = standardised @ standardised.T + np.diag(point["uniqueness"] / sd**2)
    sample, model = (np.linalg.eigvalsh(matrix)[::-1][:20] for matrix in (np.corrcoef(fit.data.y.T), implied))
    axes["E"].plot(range(1, len(sample) + 1), sample, "o", color=BLUE, label="sample")
    axes["E"].plot(range(1, len(model) + 1), model, color=ORANGE, label="model")
    axes["E"].set(title="Eigenvalues of the correlations", xlabel="rank", ylim=(0, None))
    axes["E"].locator_params("x", integer=True)
    axes["E"].legend(frameon=False)
    return figure


def _height(assets: Sequence[str]) -> float:
    return max(4, 1 + 0.18 * min(len(assets), MOST_NAMES))


def _name(axis: Axis, assets: Sequence[str]) -> None:
    """Label the assets, or every so many of them."""
    every = ceil(len(assets) / MOST_NAMES)
    axis.set_ticks(range(0, len(assets), every), [text(asset) for asset in assets[::every]])
