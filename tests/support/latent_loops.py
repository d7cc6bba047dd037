"""Random identified models with a latent variable in a feedback loop, and data from them."""

from itertools import count

import numpy as np
from random_models import random_model

import semopy_dsem as dsem
from semopy_dsem.graph import feedback_groups
from semopy_dsem.syntax import read_model
from semopy_dsem.system import Layout, largest_modulus


def latent_loop(seed):
    """A text, the true value of each parameter, and 200 to 500 rows. A quarter of the loops may run through lags."""
    random = np.random.default_rng(seed)
    attempts = count()
    while True:
        text = random_model("hidden" if seed % 3 else "factor", f"{seed} {next(attempts)}")
        try:
            specification = read_model(text)
        except dsem.ModelError:
            continue
        loops = feedback_groups(specification, [row for row in specification.paths if seed % 4 == 3 or not row.lag])
        if not any(name in specification.latent for loop in loops if len(loop) > 1 for name in loop):
            continue
        if dsem.identify(text, timeout=0).status == "unidentifiable":
            continue
        values = {row.value: _true_value(row, random) for row in specification.rows if not row.is_fixed}
        layout = Layout(specification)
        system = layout.system(layout.row_values(np.array([values[p.name] for p in specification.parameters])))
        if largest_modulus(system) < 0.9 and np.abs(np.linalg.eigvals(system.paths[0])).max() < 0.9:
            return text, values, dsem.simulate(text, int(random.integers(200, 501)), seed=seed, values=values)


def _true_value(row, random):
    if row.kind == "path":
        return random.choice([-1, 1]) * random.uniform(0.3, 0.65) + row.is_loading
    return 1.0 if row.is_variance else 0.2 * (row.kind == "covariance")
