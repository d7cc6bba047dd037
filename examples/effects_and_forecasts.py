"""Effects and forecasts, on US quarterly growth rates. Writes four charts to the current folder."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import semopy_dsem as dsem

levels = sm.datasets.macrodata.load_pandas().data
levels.index = pd.period_range("1959Q1", periods=len(levels), freq="Q")
columns = {"realdpi": "income", "realcons": "consumption", "realinv": "investment"}
growth = (100 * np.log(levels[list(columns)].rename(columns=columns)).diff()).dropna()
growth["rate"] = levels.tbilrate.diff()

result = dsem.Model("""
income ~ L1(income) + L1(consumption)
consumption ~ income + L1(consumption) + L1(rate)
investment ~ L1(consumption) + L1(investment) + rate
""").fit(growth)

print("Stable:", result.is_stable())
print(result.roots().round(3), end="\n\n")
print(result.reduced_form().coefficients.estimate.round(3), end="\n\n")

print("How income reaches investment:")
print(result.effects(3, cause="income", effect="investment").estimate.round(3), end="\n\n")
print(result.long_run_effects(cause="income"), end="\n\n")

print("Where the errors in forecasting investment come from:")
print(result.variance_decomposition(8).estimate["investment"].loc[[1, 2, 8]].round(3), end="\n\n")

responses = result.impulse_responses(8, impulse="sd", intervals="bootstrap", draws=500, seed=1)
result.plot_responses(responses).savefig("responses.png", dpi=150)

# The interest rate has no equation, so a forecast is a scenario for it.
tightening = {"rate": [0.5] * 4 + [0.0] * 4}
print(result.forecast(8, tightening).mean.round(2), end="\n\n")
result.plot_forecast(8, tightening).savefig("forecast.png", dpi=150)

print(
    pd.concat({"fitted": result.fitted_values(), "residual": result.residuals()}, axis=1).tail(3).round(2), end="\n\n"
)
result.plot_residual_autocorrelations().savefig("autocorrelations.png", dpi=150)

cycle = dsem.Model("cycle =~ income + consumption + investment\ncycle ~ L1(cycle)").fit(growth)
cycle.plot_latent().savefig("cycle.png", dpi=150)
