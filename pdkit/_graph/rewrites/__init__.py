"""What is done to a graph at load, with no shapes known."""

from pdkit._graph.nodes import Graph
from pdkit._graph.rewrites import folding, fusion, movement, patterns, quantized
from pdkit._graph.rewrites.editor import apply_rules
from pdkit._graph.rewrites.simplify import simplify


def rewrite(graph: Graph) -> None:
    """Change the graph in place to one that gives the same results, up to rounding, with less work."""
    simplify(graph, keep_quantized=True)
    if apply_rules(graph, quantized.RULES) or any(node.kind == "dequantize" for node in graph.nodes):
        simplify(graph)
    for rules in (patterns.RULES, folding.RULES, movement.RULES, fusion.OPERANDS, fusion.POST_OPS, fusion.PRE_OPS):
        apply_rules(graph, rules)
