"""Models of 3, 8 and 20 variables whose diagrams must be legible."""

import random


def var(count, lags=1):
    terms = " + ".join(f"L{lag}(y{k})" for lag in range(1, lags + 1) for k in range(1, count + 1))
    return "\n".join(f"y{k} ~ {terms}" for k in range(1, count + 1))


def loop(count):
    return "\n".join(f"y{k + 1} ~ y{(k - 1) % count + 1} + L1(y{k + 1})" for k in range(count))


def factors(count, indicators):
    lines = [f"f{k} =~ " + " + ".join(f"x{k}{j}" for j in range(1, indicators + 1)) for k in range(1, count + 1)]
    return "\n".join(lines + [f"f{k} ~ L1(f{k})" + (f" + f{k - 1}" if k > 1 else "") for k in range(1, count + 1)])


def sparse(count, seed):
    rng = random.Random(seed)
    lines = []
    for k in range(count):
        causes = rng.sample([j for j in range(count) if j != k], rng.choice([1, 1, 2]))
        terms = [rng.choice(["v{}", "v{}", "L1(v{})"]).format(j) for j in causes] + [f"L1(v{k})"] * rng.randrange(2)
        lines.append(f"v{k} ~ {' + '.join(terms)}")
    return "\n".join([*lines, "v0 ~~ v2"])


MODELS = {
    "one": "y ~ L1(y) + L2(y)",
    "mediation": "m ~ a*x\ny ~ b*m + x",
    "loop3": loop(3),
    "feedback": "price ~ quantity + L1(price) + cost\nquantity ~ price + L1(quantity) + L1(price)\nprice ~~ quantity",
    "var3": var(3, 2) + "\ny1 ~~ y2 + y3\ny2 ~~ y3",
    "regression": "y ~ L1(y) + " + " + ".join(f"x{k}" for k in range(7)),
    "loop8": loop(8),
    "var8": var(8),
    "factors8": factors(2, 3),
    "sparse8": sparse(8, 1),
    "names": "Bruttoinlandsprodukt_je_Einwohner_real ~ inflación + L1(Bruttoinlandsprodukt_je_Einwohner_real)\n"
    'inflación ~ L1(δείκτης) + `US$ per "barrel" $x_1$`\nδείκτης ~ Bruttoinlandsprodukt_je_Einwohner_real',
    "democracy": "ind60 =~ x1 + x2 + x3\ndem60 =~ y1 + y2 + y3 + y4\ndem65 =~ y5 + y6 + y7 + y8\ndem60 ~ ind60\n"
    "dem65 ~ ind60 + dem60\ny1 ~~ y5\ny2 ~~ y4 + y6\ny3 ~~ y7\ny4 ~~ y8\ny6 ~~ y8",
    "loop20": loop(20),
    "factors20": factors(4, 4),
    "sparse20": sparse(20, 2),
}


def made_up_marks(specification, kind):
    rng = random.Random(0)
    names = [row.name for row in specification.rows if not row.is_fixed]
    if kind == "verdicts":
        statuses = ["global"] * 4 + ["local", "at_least_local", "unidentifiable"]
        return {"verdicts": {name: rng.choice(statuses) for name in names}}
    if kind == "estimates":
        return {"estimates": {name: (rng.gauss(0.2, 0.5), rng.random() ** 5) for name in names}}
    return {}
