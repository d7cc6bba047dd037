"""Responses, effects, forecasts, simulation and charts of a model that is already fitted."""

import io
import pickle
import re
import warnings
from collections import defaultdict
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from harness import Contest, Job

import semopy_dsem as dsem

STEPS = 12
SIZES = {
    "3 series, 2 lags, 200 rows": (3, 2, 200),
    "8 series, 4 lags, 500 rows": (8, 4, 500),
    "20 series, 2 lags, 5,000 rows": (20, 2, 5000),
}


def var_model(seed, size, lags, rows):
    """An unrestricted VAR as we and statsmodels fit it. Both then hold the maximum likelihood covariance."""
    from statsmodels.tsa.api import VAR

    random, names = np.random.default_rng(seed), [f"v{i}" for i in range(size)]
    slopes = random.normal(size=(lags, size, size)) * 0.25 / (size * lags) ** 0.5
    slopes[0] += 0.4 * np.eye(size)
    values = np.ones((rows, size))
    for t, shock in enumerate(random.multivariate_normal(np.zeros(size), 0.7 * np.eye(size) + 0.3, rows - lags), lags):
        values[t] = 1 + shock + sum(slopes[lag] @ values[t - 1 - lag] for lag in range(lags))
    frame = pd.DataFrame(values, pd.date_range("2000-01-01", periods=rows), names)
    terms = " + ".join(f"L{lag}({name})" for lag in range(1, lags + 1) for name in names)
    lines = [f"{name} ~ {terms}" for name in names] + [f"{a} ~~ {b}" for i, a in enumerate(names) for b in names[:i]]
    peer = VAR(frame).fit(lags)._results
    peer.sigma_u = peer.sigma_u_mle
    return dsem.Model("\n".join(lines)).fit(frame), peer, names


def cube(frame, size):
    return frame.to_numpy().reshape(len(frame), size, size).swapaxes(1, 2)


def same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-8)
    return "same numbers"


def drawn_bands(intervals, draws, result, peer, names):
    def compare(ours, theirs):
        early = slice(1, 4)  # later, our correction of the bias widens the bands
        widths = cube(ours.upper - ours.lower, len(names))[early] / (theirs[1] - theirs[0])[early]
        assert 0.8 < np.median(widths) < 1.25
        return f"median ratio of band widths {np.median(widths):.2f}"

    return Contest(
        lambda: result.impulse_responses(STEPS, impulse="cholesky", order=names, intervals=intervals, draws=draws),
        lambda: peer.irf_errband_mc(orth=True, repl=draws, steps=STEPS),
        compare,
    )


def delta(result, peer, names):
    return Contest(
        lambda: result.impulse_responses(STEPS, impulse="cholesky", order=names, intervals="delta"),
        lambda: peer.irf(STEPS).stderr(orth=True),
        lambda ours, theirs: same(cube(ours.std_err, len(names)), theirs),
    )


def long_run(result, peer, names):
    return Contest(
        result.long_run_effects, lambda: peer.irf(1).lr_effect_stderr(), lambda ours, theirs: same(ours.std_err, theirs)
    )


def decomposition(result, peer, names):
    return Contest(
        lambda: result.variance_decomposition(STEPS, order=names, intervals=None),
        lambda: peer.fevd(STEPS).decomp,
        lambda ours, theirs: same(cube(ours.estimate, len(names)), theirs.transpose(1, 2, 0)),
    )


def forecast(result, peer, names):
    def labelled():
        index = pd.date_range(peer.dates[-1], periods=STEPS + 1)[1:]
        return [pd.DataFrame(part, index, names) for part in peer.forecast_interval(peer.endog[-peer.k_ar :], STEPS)]

    return Contest(lambda: result.forecast(STEPS), labelled, lambda ours, theirs: same(ours.upper, theirs[2]))


def simulation(result, peer, names):
    steps = 20 * len(peer.endog)
    return Contest(lambda: result.simulate(steps, seed=0), lambda: peer.simulate_var(steps))


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=100)


def response_chart(result, peer, names):
    import matplotlib

    matplotlib.use("Agg")
    return Contest(lambda: rendered(result.plot_responses(STEPS)), lambda: rendered(peer.irf(STEPS).plot()))


def alone(call):
    return lambda result, peer, names: Contest(partial(call, result))


def on_var(contest, size):
    return lambda seed: contest(*var_model(seed, *size))


def on_fit(call, truth, text, steps, **design):
    def prepare(seed):
        frame = dsem.simulate(truth, steps, seed=seed, **design)
        frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.1)
        return Contest(partial(call, dsem.Model(text).fit(frame)))

    return prepare


def planning(units):
    model = dsem.Model(PANEL[0])
    return lambda seed: Contest(lambda: model.simulate(50, seed=seed, units=units, between=1.0))


@cache
def diary():
    """A full VAR of 6 variables on 125 people, 40 days and 6 prompts, of which 28% are missed."""
    names = list("abcdef")
    truth = "\n".join(f"{y} ~ " + " + ".join(f"{0.3 if x == y else 0.05}*L1({x})" for x in names) for y in names)
    frame = dsem.simulate(truth, 6, units=125, days=40, between=1.0, missing_rate=0.28, seed=0)
    covariances = [f"{one} ~~ {other}" for i, one in enumerate(names) for other in names[:i]]
    text = "\n".join([f"{', '.join(names)} ~ L1({' + '.join(names)})", *covariances])
    return dsem.Model(text).fit(frame, unit="unit", day="day", time="time"), frame


def on_diary(call):
    """On a copy of the result, which has nothing cached."""

    def prepare(seed):
        result, frame = diary()
        return Contest(partial(call, pickle.loads(pickle.dumps(result)), frame))

    return prepare


DIARY_CALLS = {
    "Networks": lambda result, frame: result.networks(std_est=True),
    "Forecast": lambda result, frame: result.forecast(3),
    "Residuals": lambda result, frame: result.residuals(),
    "Unit effects": lambda result, frame: result.unit_effects(),
    "Replica of the data": lambda result, frame: result.simulate(seed=0),
    "Estimates applied to new data": lambda result, frame: result.apply(frame),
}
FACTOR = "f =~ 1*a + 0.8*b + 1.2*c + 0.9*d\nf ~ 0.7*L1(f)", "f =~ a + b + c + d\nf ~ L1(f)"
PANEL = "a ~ 0.5*L1(a) + 0.2*L1(b)\nb ~ 0.4*a + 0.3*L1(b)", "a ~ L1(a) + L1(b)\nb ~ a + L1(b)"


def jobs():
    for (label, size), draws in zip(SIZES.items(), (1000, 1000, 200), strict=True):
        for name, intervals in (("Monte Carlo", "montecarlo"), ("bootstrap", "bootstrap")):
            contest = on_var(partial(drawn_bands, intervals, draws), size)
            yield Job(f"Responses, {name} intervals", f"{label}, {draws:,} draws", contest, "statsmodels errband_mc", 2)
    contests = {
        "Responses, delta intervals": (delta, "statsmodels irf.stderr"),
        "Long-run effects": (long_run, "statsmodels lr_effect_stderr"),
        "Variance decomposition": (decomposition, "statsmodels fevd"),
        "Forecast": (forecast, "statsmodels forecast_interval"),
        "Simulation, 20 times the rows": (simulation, "statsmodels simulate_var"),
        "Direct and indirect effects": (alone(lambda result: result.effects(STEPS)), ""),
        "Roots and reduced form": (alone(lambda result: (result.roots(), result.reduced_form())), ""),
        "Residuals": (alone(lambda result: result.residuals()), ""),
        "Forecast chart": (alone(lambda result: rendered(result.plot_forecast())), ""),
        "Autocorrelation chart": (alone(lambda result: rendered(result.plot_residual_autocorrelations())), ""),
    }
    for feature, (contest, peer) in contests.items():
        for label, size in SIZES.items():
            yield Job(feature, label, on_var(contest, size), peer)
    for label, size in SIZES.items():  # at 20 series ours shows 24 panels and statsmodels' 400, which is no contest
        if size[0] <= 8:
            yield Job("Response chart", label, on_var(response_chart, size), "statsmodels irf.plot")
        else:
            yield Job("Response chart", label, on_var(alone(lambda result: rendered(result.plot_responses())), size))
    for rows in (100, 1000, 10_000):
        label = f"1 factor, 4 indicators, {rows:,} rows, 10% missing"
        yield Job("Forecast", label, on_fit(lambda result: result.forecast(STEPS), *FACTOR, rows))
        yield Job("Latent chart", label, on_fit(lambda result: rendered(result.plot_latent()), *FACTOR, rows))
    drawn = partial(dsem.Result.impulse_responses, intervals="bootstrap", draws=100)
    yield Job(
        "Responses, bootstrap intervals", "1 factor, 300 rows, 10% missing, 100 draws", on_fit(drawn, *FACTOR, 300)
    )
    for units in (10, 100, 1000):
        label = f"{units:,} units, 50 rows each"
        yield Job("Simulation from a text", label, planning(units))
        ahead = on_fit(lambda result: result.forecast(STEPS), *PANEL, 50, units=units, between=1.0)
        yield Job("Forecast", f"{label}, 10% missing", ahead)
    for feature, call in DIARY_CALLS.items():
        yield Job(feature, "125 people, 40 days, 6 prompts, 6 variables", on_diary(call))


def studies():
    return "\n\n".join([response_coverage(), feedback_coverage(), long_run_coverage()])


RESPONDING = {
    "Autoregression of 0.3": "y ~ 0.3*L1(y)",
    "Autoregression of 0.97": "y ~ 0.97*L1(y)",
    "Autoregression of 0.9, and a source": "y ~ 0.9*L1(y) + 0.5*x",
    "A persistent mediator": "m ~ 0.6*L1(m) + 0.8*x; y ~ 0.8*L1(y) + 0.5*m",
    "Feedback": "m ~ 0.5*L1(m) + 0.25*L1(y); y ~ 0.7*L1(y) + 0.4*L1(m)",
    "A cycle": "m ~ 0.3*L1(m) + 0.4*L1(y); y ~ 0.3*L1(y) + -0.4*L1(m)",
    "A simultaneous loop": "m ~ 0.4*y + 0.5*L1(m); y ~ -0.5*m + 0.7*L1(y)",
    "A VAR of four": "a, b, c, d ~ 0.2*L1(a) + 0.25*L1(b) + 0.1*L1(c) + 0.3*L1(d)",
    "A dynamic factor": "f =~ 1*a + 0.8*b + 1.2*c; f ~ 0.8*L1(f)",
}


def response_coverage(samples=400, lags=(1, 4, STEPS)):
    """The truth is the same call on a fit with every value fixed, but for the variances, which are 1."""
    lines = []
    for name, truth in RESPONDING.items():
        model, hits = dsem.Model(re.sub(r"-?[\d.]+\*", "", truth)), defaultdict(list)
        fixed = "; ".join([truth, *(f"{one} ~~ 1*{one}" for one in model.specification.modelled)])
        with warnings.catch_warnings(action="ignore", category=dsem.DsemWarning):
            known = dsem.Model(fixed).fit(dsem.simulate(truth, 100, seed=0))
            for seed in range(samples):
                result = model.fit(dsem.simulate(truth, 100, seed=seed))
                for call, method in product(("impulse_responses", "variance_decomposition"), ("montecarlo", "delta")):
                    found = getattr(result, call)(STEPS, intervals=method)
                    true = getattr(known, call)(STEPS, intervals=None).estimate
                    is_held = ((found.lower <= true) & (true <= found.upper)).where(found.std_err > 0)
                    hits[call, method].append(is_held.loc[list(lags)].to_numpy(float))
        shares = [np.mean(held, axis=0) for held in hits.values()]
        cells = [f"{np.nanmin(one):.1%} to {np.nanmax(one):.1%}" if np.isfinite(one).any() else "" for one in shares]
        lines.append(f"| {name} | {' | '.join(cells)} |")
    title = f"Coverage of 95% intervals in {samples} samples of 100 rows, over all pairs at lags {lags}."
    header = "| Model | Responses, Monte Carlo | Responses, delta | Shares, Monte Carlo | Shares, delta |"
    return "\n".join([title, "", header, "|---|---|---|---|---|", *lines])


PERSISTENT = {
    "One equation": ("y ~ {rho}*L1(y) + 0.5*x", "y ~ L1(y) + x", 0.5),
    "Through a persistent mediator": (
        "m ~ 0.6*L1(m) + 0.8*x; y ~ {rho}*L1(y) + 0.5*m",
        "m ~ L1(m) + x; y ~ L1(y) + m",
        1.0,
    ),
    "Feedback between two series": (
        "m ~ 0.5*L1(m) + 0.25*L1(y); y ~ {less}*L1(y) + 0.4*L1(m) + 0.5*x",
        "m ~ L1(m + y); y ~ L1(y + m) + x",
        0.5,
    ),
}


def long_run_coverage(samples=200):
    """The long-run effect of x on y is `gain / (1 - rho)` in each model."""
    lines = []
    for (name, (truth, text, gain)), rho in product(PERSISTENT.items(), (0.9, 0.97)):
        model, hits = dsem.Model(text), dict.fromkeys(("delta", "fieller", "bootstrap"), 0)
        for seed in range(samples):
            with warnings.catch_warnings(action="ignore", category=dsem.DsemWarning):
                result = model.fit(dsem.simulate(truth.format(rho=rho, less=rho - 0.2), 100, seed=seed))
            for method in hits:
                options = {"intervals": method, "draws": 200, "seed": seed, "progress": False}
                found = result.long_run_effects(cause="x", effect="y", **options)
                hits[method] += found.lower.iloc[0, 0] < gain / (1 - rho) < found.upper.iloc[0, 0]
        lines.append(f"| {name} | {rho} | " + " | ".join(f"{count / samples:.1%}" for count in hits.values()) + " |")
    title = f"Coverage of 95% intervals of a long-run effect in {samples} samples of 100 rows."
    return "\n".join(
        [title, "", "| Model | Persistence | Delta | Fieller | Bootstrap |", "|---|---|---|---|---|", *lines]
    )


def feedback_coverage(samples=400):
    """How often 95% intervals hold the truth, for two series with feedback over time."""
    truth = dsem.Model("a ~ 0.5*L1(a) + 0.3*L1(b)\nb ~ -0.5*a + 0.4*L1(b)")
    model, hits = dsem.Model(PANEL[1]), defaultdict(list)
    impact = np.linalg.inv([[1, 0], [0.5, 1]])
    carry = impact @ [[0.5, 0.3], [0, 0.4]]
    responses = np.array([(np.linalg.matrix_power(carry, lag) @ impact)[1, 0] for lag in range(3)])
    total = (np.linalg.inv(np.eye(2) - carry) @ impact)[1, 0]
    for seed in range(samples):
        frame = truth.simulate(203, seed=seed)
        result = model.fit(frame[:200])
        for method in ("delta", "bootstrap"):
            options = {"cause": "a", "effect": "b", "intervals": method, "draws": 399, "seed": seed, "progress": False}
            found, summed = result.impulse_responses(2, **options), result.long_run_effects(**options)
            hits[f"Responses at lags 0 to 2, {method}"] += list(
                (found.lower["a", "b"] <= responses) & (responses <= found.upper["a", "b"])
            )
            hits[f"Long-run effect, {method}"].append(summed.lower.loc["b", "a"] <= total <= summed.upper.loc["b", "a"])
        ahead = result.forecast(3)
        hits["Forecasts 1 to 3 steps ahead"] += list(
            ((ahead.lower <= frame[200:]) & (frame[200:] <= ahead.upper)).to_numpy().ravel()
        )
    rows = (f"| {name} | {np.mean(held):.1%} |" for name, held in hits.items())
    title = f"Coverage of 95% intervals in {samples} samples of 200 rows of two series that affect each other."
    return "\n".join([title, "", "| Interval | Coverage |", "|---|---|", *rows])
