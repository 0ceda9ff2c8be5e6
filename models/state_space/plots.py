"""Hidden states over the data."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import mlesuite as ms
from mlesuite.results.figures import BLUE, GREY, ORANGE, Figure, dots, panels, text, time_axis
from mlesuite.results.plots import residual_quantiles

MOST_STATES, MOST_SERIES = 6, 12


def states(fit: ms.Fit, smoothed: pd.DataFrame, filtered: pd.DataFrame) -> Figure:
    """The data, each state within its band, and the residuals. A state that is the signal lies over the data."""
    names, index = fit.likelihood.coords["state"][:MOST_STATES], fit.data.index
    design, intercept = fit.output("design", "obs_intercept")
    is_signal = design.shape == (1, 1) and design.item() == 1 and not intercept.any()
    states = [f"state {i}" for i in range(len(names))]
    rows, height = (states, 5) if is_signal else (["data", *states], 3)
    layout, heights = [[row] * 3 for row in rows] + [["R", "R", "Q"]], [height] * len(rows) + [3]
    figure, axes = panels(layout, fit.model.title, (10, 0.5 + 0.75 * sum(heights)), height_ratios=heights)

    ax, y = axes[rows[0]], fit.data.y.reshape(len(index), -1)
    if is_signal:
        dots(ax, time_axis(ax, index), y, GREY, label="observed")
    else:
        ax.plot(time_axis(ax, index), y[:, :MOST_SERIES], lw=0.6, color=GREY if y.shape[1] == 1 else None)
        ax.set(ylabel=text(fit.data.names[0]) if y.shape[1] == 1 else "observed")
        if y.shape[1] > 1:
            ax.legend(ax.lines, map(text, fit.data.names[:MOST_SERIES]), frameon=False, ncols=6, fontsize="small")
    for i, name in enumerate(names):
        band(axes[f"state {i}"], name, smoothed[name], filtered[name]["estimate"], legend=i == 0)
    residual_panels(axes["R"], axes["Q"], fit)
    return figure


def residual_panels(through_time: Axes, quantiles: Axes, fit: ms.Fit) -> None:
    through_time.plot(time_axis(through_time, fit.data.index), fit.residuals.to_numpy(), color=GREY, lw=0.5)
    through_time.set(title="Standardised one-step errors")
    residual_quantiles(quantiles, fit)


def band(ax: Axes, name: str, smoothed: pd.DataFrame, filtered: pd.Series, legend: bool) -> None:
    time = time_axis(ax, smoothed.index)
    ax.fill_between(time, smoothed["lower"], smoothed["upper"], color=BLUE, alpha=0.2, lw=0, label="95% band")
    ax.plot(time, smoothed["estimate"], color=BLUE, lw=1.4, label="smoothed", zorder=3)
    # The first filtered values rest on a row or two, and would set the scale.
    ax.update_datalim(np.column_stack([np.full(2, ax.dataLim.x0), filtered.quantile([0.03, 0.97])]))
    ax.autoscale_view()
    ax.set(ylim=ax.get_ylim(), ylabel=text(name))
    ax.plot(time, filtered, color=ORANGE, lw=0.8, label="filtered")
    if legend:
        ax.legend(frameon=False, ncols=4, fontsize="small")
