"""The `mlesuite` command. Heavy imports wait until a command runs, so that `--help` is instant."""

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, help="Maximum likelihood for quantitative finance.")


@app.callback()
def _commands() -> None: ...


@app.command()
def demo() -> None:
    """Fit GARCH-t to a simulated series, and set its posterior beside the MLE."""
    from mlesuite.models import GARCH

    model, truth = GARCH(dist="t"), {"mu": 0.05, "omega": 0.03, "alpha[1]": 0.09, "beta[1]": 0.88, "nu": 7}
    stated = ", ".join(f"{name} = {value}" for name, value in truth.items())
    print(f"2,000 daily returns in percent, simulated from {stated}.\n", flush=True)
    fit = model.fit(model.simulate(truth, 2000, seed=1))
    print(fit, "\nSampling the same graph...\n", sep="\n", flush=True)
    print(fit.compare(fit.sample(seed=1)))


def main() -> None:
    app()
