"""node's own test runner."""

from guardrun.tools.tool import Tool


class Node(Tool):
    title = "node"


TOOL = Node()
