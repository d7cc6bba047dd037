"""The path diagram as text for Graphviz."""

from __future__ import annotations

from collections.abc import Mapping

from ..identifiability import Status
from ..syntax import Specification
from .diagram_content import Arrow, Content, Estimates, Node, describe, time_name

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})


def to_dot(
    specification: Specification,
    *,
    verdicts: Mapping[str, Status] | None = None,
    estimates: Estimates | None = None,
    steps: int | None = None,
) -> str:
    """A node's ID is its variable's name; unrolled, `name[t-1]`. The legend is the graph's label."""
    content = describe(specification, verdicts, estimates, steps)
    names = [_quoted(_identifier(node)) for node in content.nodes]
    lines = [
        "rankdir=LR",
        f'graph [fontname="Helvetica", fontsize=9, label={_quoted(_legend(content))}]',
        'node [fontname="Helvetica", fontsize=11]',
        'edge [fontname="Helvetica", fontsize=9, arrowsize=0.7]',
    ]
    lines += [f"{name} [{_node_attributes(node)}]" for name, node in zip(names, content.nodes, strict=True)]
    count = len(specification.variables)
    for step in range(steps or 0):
        members = "; ".join(names[step * count : (step + 1) * count])
        title = _quoted(time_name(content.nodes[step * count].lag or 0))
        lines.append(f'subgraph cluster_{step} {{ label={title}; color="#cccccc"; {members} }}')
    lines += [f"{names[a.tail]} -> {names[a.head]} [{_arrow_attributes(a)}]" for a in content.arrows]
    return "digraph model {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _identifier(node: Node) -> str:
    return node.variable if node.lag is None else f"{node.variable}[t{-node.lag or ''}]"


def _node_attributes(node: Node) -> str:
    label = f"{node.variable}\n{node.note}" if node.note else node.variable
    return f"label={_quoted(label)}, shape={'ellipse' if node.is_latent else 'box'}"


def _arrow_attributes(arrow: Arrow) -> str:
    attributes = f'style={arrow.stroke}, color="{arrow.look.colour}", penwidth={arrow.look.width}'
    if arrow.text:
        attributes += f", label={_quoted(arrow.text)}"
    return attributes + (", dir=both, constraint=false" if arrow.stroke == "dotted" else "")


def _legend(content: Content) -> str:
    strokes = ", ".join(f"{stroke}: {meaning}" for stroke, meaning in content.strokes.items())
    symbols = ", ".join(f"{look.symbol} {look.meaning}" for look in content.looks if look.symbol)
    return "\n".join(filter(None, [strokes, symbols, *content.notes]))
