"""Whole networks: a list of nodes over named values, rewritten once and planned for each set of shapes.

It knows no file format and no framework. A front builds a ``Graph`` of the kinds in ``kinds/``, and runs a ``Program``.
"""

from pdkit._graph.nodes import Graph, Late, Node, Source
from pdkit._graph.program import Program, Step

__all__ = ["Graph", "Late", "Node", "Program", "Source", "Step"]
