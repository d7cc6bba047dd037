"""Seeded random model texts, by family."""

import random
from itertools import combinations

FAMILIES = ("static", "cyclic", "tied", "hidden", "factor")


def random_model(family, seed, size=None):
    """`size` counts variables, or factors in the factor family."""
    rng = random.Random(f"{family}-{seed}")
    if family == "factor":
        return factor_model(rng, size or rng.randint(1, 3))
    size = size or rng.randint(3, 5 if family == "hidden" else 7)
    names = [f"v{i + 1}" for i in range(size)]
    density = min(rng.uniform(0.15, 0.5), rng.uniform(1.5, 2.5) / size)
    lags = () if family == "static" else (1, 2) if family == "cyclic" else (1,)
    lines, used = [], set()
    for effect in names:
        terms = [(cause, 0) for cause in names if cause != effect and rng.random() < density]
        for lag in lags:
            terms += [(c, lag) for c in names if rng.random() < (0.5 if c == effect else density / 2) / lag]
        if terms:
            used |= {effect, *(cause for cause, _ in terms)}
            prefixes = ["", "a*", "b*", "2*"] if family == "tied" else [""]
            weights = [16, 2, 1, 1][: len(prefixes)]
            written = (rng.choices(prefixes, weights)[0] + (f"L{lag}({c})" if lag else c) for c, lag in terms)
            lines.append(f"{effect} ~ {' + '.join(written)}")
    if len(used) < 2:
        return random_model(family, f"{seed}+", size)
    names = [name for name in names if name in used]
    share = rng.choice([0, 0.3, 0.6]) * density
    lines += [f"{a} ~~ {b}" for a, b in combinations(names, 2) if rng.random() < share]
    if family == "tied" and rng.random() < 0.3:
        lines += [f"{name} ~~ 1*{name}" for name in names]
    if family == "hidden":
        latent = rng.sample(names, max(1, len(names) // 6, rng.randint(1, 2) if len(names) > 4 else 1))
        lines.insert(0, f"DEFINE(latent) {' '.join(latent)}")
        lines += [f"{name} ~~ 1*{name}" for name in latent if rng.random() < 0.7]
    return "\n".join(lines)


def factor_model(rng, factors, indicators=None):
    names = [f"f{i + 1}" for i in range(factors)]
    lines, observed = [], []
    for name in names:
        own = [f"y{name[1:]}_{j + 1}" for j in range(indicators or rng.randint(1, 4))]
        observed += own
        standardised = rng.random() < 0.2
        lines.append(f"{name} =~ {'NA*' * standardised}{' + '.join(own)}")
        lines += [f"{name} ~~ 1*{name}"] * standardised
    for name in names:
        terms = [f"L1({name})"] * (rng.random() < 0.85)
        for other in names:
            if other != name:
                terms += [term for term in (other, f"L1({other})") if rng.random() < min(0.35, 1.2 / factors)]
        if terms:
            lines.append(f"{name} ~ {' + '.join(terms)}")
    if len(observed) > 1 and not indicators and rng.random() < 0.4:
        lines.append(" ~~ ".join(rng.sample(observed, 2)))
    return "\n".join(lines)


def network_model(seed, size, lags=True):
    """A sparse network whose modelled variables form one loop, with random chords and a source for every other one."""
    rng = random.Random(seed)
    names = [f"y{i}" for i in range(size * 2 // 3)]
    sources = [f"x{i}" for i in range(size - len(names))]
    lines = []
    for i, name in enumerate(names):
        terms = [names[i - 1], *rng.sample(names, 1), *([sources[i // 2 % len(sources)]] if i % 2 == 0 else [])]
        terms += [f"L1({name})", f"L{rng.randint(1, 2)}({rng.choice(names)})"] if lags else []
        lines.append(f"{name} ~ {' + '.join(dict.fromkeys(term for term in terms if term != name))}")
    return "\n".join(lines)
