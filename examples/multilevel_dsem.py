"""From a diary to its networks, a cross-level moderation and a report, on 80 simulated people."""

import tempfile
from pathlib import Path

import semopy_dsem as dsem

# Stress lowers the next mood by 0.25, and by 0.15 more for each standard deviation of neuroticism.
TRUTH = """
level: 1
    mood ~ rv(inertia)*L1(mood) + rv(reactivity)*L1(stress)
    stress ~ rv(carryover)*L1(stress)
    mood ~~ -0.3*stress
level: 2
    inertia ~ 0.3*1; inertia ~~ 0.02*inertia
    carryover ~ 0.4*1; carryover ~~ 0.02*carryover
    reactivity ~ -0.25*1 + -0.15*neuroticism; reactivity ~~ 0.02*reactivity
    mood ~ 5*1; stress ~ 3*1; mood ~~ -0.4*stress
"""
diary = dsem.simulate(TRUTH, 6, days=14, units=80, missing_rate=0.2, seed=3).reset_index()
keys = {"unit": "unit", "day": "day", "time": "time"}

# A multilevel VAR: each person has every lagged path of their own.
var = dsem.Model("mood, stress ~ rv()*L1(mood + stress); mood ~~ stress").fit(diary, **keys)
networks = var.networks()
for name in ("temporal", "contemporaneous", "between"):
    print(f"The {name} network\n{getattr(networks, name).round(2)}\n")
print(f"Share of people with unstable dynamics: {var.unstable_share:.3f}\n")

# A named slope is a variable of level 2, which a trait can predict.
moderation = dsem.Model("""
level: 1
    mood ~ rv(inertia)*L1(mood) + rv(reactivity)*L1(stress)
    stress ~ rv(carryover)*L1(stress)
    mood ~~ stress
level: 2
    reactivity ~ neuroticism
    mood ~~ stress
""").fit(diary, **keys)
print(moderation.summary())
print(f"\nThe most reactive people\n{moderation.unit_effects().mean['reactivity'].nsmallest(3).round(2)}")

folder = Path(tempfile.mkdtemp(prefix="diary-"))
var.plot_networks().savefig(folder / "networks.png")
moderation.plot_unit_effects().savefig(folder / "people.png")
moderation.to_html(folder / "report.html")
print(f"\nThe pictures and the report are in {folder}")
