"""What the fit of a regime model adds: when each regime held, and for how long."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.types import Array, Figure
from mlesuite.models.regimes.components import Components, table
from mlesuite.models.regimes.forecasts import RegimeForecaster
from mlesuite.models.regimes.paths import smooth, viterbi
from mlesuite.results.posterior_states import State


class RegimeFit(ms.Fit):
    """The fit of `MarkovSwitching`, with the regimes' probabilities, transitions and durations."""

    predictive_distribution = RegimeForecaster

    @property
    def transitions(self) -> pd.DataFrame:
        """The probability of moving from the row's regime to the column's."""
        return pd.DataFrame(self.point["p"]).rename_axis(index="from", columns="to")

    @property
    def durations(self) -> pd.Series:
        """How many periods each regime is expected to last. `derived` has their errors."""
        durations = self.derived["estimate"].filter(like="duration").to_numpy()
        return pd.Series(durations, name="duration").rename_axis("regime")

    @property
    def states(self) -> pd.DataFrame:
        """Each regime's probability, `filtered` by the rows so far and `smoothed` by all, and the `viterbi` path."""
        return self._states.copy()

    def states_at(self, x: Array) -> dict[str, State]:
        point = self.likelihood.layout.unpack(x)
        p, lags = point["p"], len(point.get("phi", ()))
        predicted, filtered = (rows[lags:] for rows in self.likelihood.output(x, "predicted", "filtered"))
        distributions = {"filtered": filtered, "smoothed": smooth(p, predicted, filtered)[0]}
        return {
            f"{name}[{regime}]": State(np.r_[np.full(lags, np.nan), part.sum(axis=1).clip(0, 1)], is_probability=True)
            for name, distribution in distributions.items()
            for regime, part in enumerate(np.hsplit(distribution, len(p)))
        }

    @cached_property
    def _states(self) -> pd.DataFrame:
        p, lags = self.point["p"], len(self.point.get("phi", ()))
        predicted, logs = (rows[lags:] for rows in self.output("predicted", "log_densities"))
        columns = {name: state.values[lags:] for name, state in self.states_at(self.solution.x).items()}
        with np.errstate(divide="ignore"):
            columns["viterbi"] = viterbi(np.log(p), np.log(predicted[0]), logs)
        rows = range(len(self.data))
        return pd.DataFrame(columns, rows[lags:]).reindex(rows).set_axis(self.data.index)

    def plot(self) -> Figure:
        """Draw the data, shaded by the likeliest path of regimes, above each regime's probability."""
        from mlesuite.results.figures import BLUE, GREEN, GREY, ORANGE, RED, panels, text, time_axis

        point, states, k = self.point, self.states, len(self.point["p"])
        colours = {2: (BLUE, RED), 3: (BLUE, ORANGE, RED), 4: (BLUE, GREEN, ORANGE, RED)}[k]
        layout, heights = [[name] for name in ("data", *range(k))], [3, *[1] * k]
        figure, axes = panels(layout, self.model.title, (10, 3.6 + 1.1 * k), height_ratios=heights, sharex=True)
        time, top = time_axis(axes["data"], self.data.index), axes["data"]
        y, components = table(self.data), Components.of(point)
        top.plot(time, y.mean(axis=1), color="black", lw=0.5 if len(time) > 500 else 1)
        top.set(ylabel=text(self.data.names[0]) if y.shape[1] == 1 else "mean of the series", xlim=time[[0, -1]])
        mus, sigmas = components.coefficients[..., 0].mean(axis=1), np.sqrt(components.covariances.mean(axis=(1, 2)))
        edges = np.concatenate([time[:1], time[:-1] + (time[1:] - time[:-1]) / 2, time[-1:]])
        for regime, colour, mu, sigma in zip(range(k), colours, mus, sigmas):
            held = np.repeat(states["viterbi"].to_numpy() == regime, 2)
            label = f"regime {regime}: mu {mu:.3g}, sigma {sigma:.3g}"
            band: Any = {
                "color": colour,
                "alpha": 0.22,
                "lw": 0,
                "transform": top.get_xaxis_transform(),
                "label": label,
            }
            top.fill_between(np.repeat(edges, 2)[1:-1], 0, 1, where=held, **band)
            ax = axes[regime]
            ax.plot(time, states[f"filtered[{regime}]"], color=GREY, lw=0.5, label="filtered")
            ax.fill_between(time, states[f"smoothed[{regime}]"], color=colour, alpha=0.55, lw=0, label="smoothed")
            ax.set(ylabel=f"P(regime {regime})", ylim=(0, 1.02), yticks=[0, 1])
        above: Any = {"frameon": False, "loc": "lower left", "bbox_to_anchor": (0, 0.98), "fontsize": "small"}
        top.legend(ncols=3 if k == 3 else 2, **above)
        axes[0].legend(ncols=2, borderaxespad=0, **above)
        return figure
