"""The child process of groebner.py where msolve is absent. Run as a script, it maps a JSON file to another."""

import json
import sys
from pathlib import Path


def main(problem: Path, answer: Path) -> None:
    from sympy.polys.domains import GF
    from sympy.polys.groebnertools import groebner
    from sympy.polys.orderings import grevlex
    from sympy.polys.rings import PolyRing

    size, prime, polynomials = json.loads(problem.read_text())
    ring = PolyRing([f"x{i}" for i in range(size)], GF(prime), grevlex)
    basis = groebner([ring({tuple(powers): c for powers, c in terms}) for terms in polynomials], ring)
    answer.write_text(json.dumps([[(powers, int(c) % prime) for powers, c in p.terms()] for p in basis]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
