"""A diagram's geometry: nodes sized to their text, and spread until the labels have room."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..diagram_content import Panel
from .lettering import LABEL_SIZE, NAME_SIZE, Lettering
from .placement import Placement, place
from .routing import Points, Routes, Shapes, route

_SPREADS = (1.0, 1.2, 1.45, 1.8, 2.3, 3.0, 4.0)
_LARGEST_SPREAD = 50 * 72.0
_EQUAL_WIDTH = 76.0  # nodes narrower than this all get one width


@dataclass(frozen=True)
class Scene:
    names: list[str]
    texts: list[str]  # of the arrows
    shapes: Shapes
    routes: Routes
    low: complex  # corners of all that is drawn
    high: complex

    def moved(self, by: complex) -> Scene:
        curves, labels = self.routes.curves, self.routes.labels
        routes = self.routes._replace(
            curves=[curve + by for curve in curves], labels={k: labels[k] + by for k in labels}
        )
        shapes = replace(self.shapes, centres=self.shapes.centres + by)
        return replace(self, shapes=shapes, routes=routes, low=self.low + by, high=self.high + by)


def compose(panel: Panel, lettering: Lettering) -> Scene:
    names = [lettering.name(node.variable) for node in panel.nodes]
    texts = [lettering.printable(arrow.text) for arrow in panel.arrows]
    is_ellipse = np.array([node.is_latent for node in panel.nodes])
    halves = _node_halves(panel, names, lettering)
    labels = [complex(*lettering.size(text, LABEL_SIZE)) / 2 + 2 + 0.5j if text else 0j for text in texts]
    placement = place(panel)
    attempts: list[tuple[float, Shapes, Routes]] = []
    for spread in _SPREADS:
        shapes = Shapes(_centres(panel, placement, halves, labels, spread), halves, is_ellipse)
        if attempts and max(np.ptp(shapes.centres.real), np.ptp(shapes.centres.imag)) > _LARGEST_SPREAD:
            break
        routes = route(shapes, panel.arrows, labels)
        covered = routes.covered / max(8, len(routes.labels))
        attempts.append((routes.collisions + 3.5 * covered + np.log(spread), shapes, routes))
        if min(score for score, _, _ in attempts) <= np.log(spread * 1.2):  # no wider one can do better
            break
    _, shapes, routes = min(attempts, key=lambda attempt: attempt[0])
    corners = [centre + sign * labels[k] for k, centre in routes.labels.items() for sign in (1, -1)]
    points = np.concatenate([shapes.centres - halves, shapes.centres + halves, corners, *routes.curves])
    low, high = complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())
    return Scene(names, texts, shapes, routes, low, high)


def _node_halves(panel: Panel, names: list[str], lettering: Lettering) -> Points:
    name_sizes = np.array([lettering.size(name, NAME_SIZE) for name in names])
    note_sizes = np.array([lettering.size(lettering.printable(node.note), LABEL_SIZE) for node in panel.nodes])
    widths, heights = np.maximum(name_sizes[:, 0], note_sizes[:, 0]), name_sizes[:, 1] + note_sizes[:, 1]
    if panel.steps:  # only the last step has notes, but all steps look alike
        count = len(names) // panel.steps
        widths, heights = np.tile(widths[-count:], panel.steps), np.tile(heights[-count:], panel.steps)
    is_latent = np.array([node.is_latent for node in panel.nodes])
    widths = np.where(is_latent, np.maximum(1.35 * widths + 8, 42), np.maximum(widths + 12, 32))
    heights = np.where(is_latent, np.maximum(1.35 * heights + 6, 28), np.maximum(heights + 6, 21))
    for kind in (is_latent, ~is_latent):
        for sizes, limit in ((widths, _EQUAL_WIDTH), (heights, 36)):
            small = kind & (sizes <= limit)
            sizes[small] = sizes[small].max(initial=0)
    halves: Points = (widths + 1j * heights) / 2
    return halves


def _centres(panel: Panel, placement: Placement, halves: Points, labels: list[complex], spread: float) -> Points:
    cells = placement.cells
    label_width, label_height = (
        2 * max((h.real for h in labels), default=0),
        2 * max((h.imag for h in labels), default=0),
    )
    if placement.has_tight_rows:
        boxes = [half.imag for half, node in zip(halves, panel.nodes, strict=True) if not node.is_latent]
        neighbours = max(2 * max(boxes, default=0), max(boxes, default=0) + halves.imag.max() - 5)
        row = max(neighbours if boxes else 2 * halves.imag.max(), label_height) + 12 * spread**1.5
    else:
        is_long = panel.steps is not None and cells[:, 1].max() >= 10
        between_rows = 14 + max(label_height, 6) if is_long else 30 + label_height
        row = 2 * halves.imag.max() + between_rows * spread
    # Steep arrows between two columns would graze the nodes on their way.
    spans = np.abs([cells[arrow.head] - cells[arrow.tail] for arrow in panel.arrows]).reshape(-1, 2)
    across = spans[(spans[:, 0] >= 1) & placement.has_tight_rows]
    steepest = (across[:, 1] / across[:, 0]).max(initial=0)
    gap = max(40 + 0.8 * label_width, min(0.6 * steepest * row, 150))
    centres: Points = cells[:, 0] * (2 * halves.real.max() + gap * spread) - 1j * cells[:, 1] * row
    return centres
