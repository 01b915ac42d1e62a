"""A live graph and graph text know a tangent by the same prefix."""

import pytest
from torch.fx import Graph

from rewright._fx.inputs import Inputs
from rewright._native import TANGENT


@pytest.mark.parametrize(
    ("name", "stage", "is_tangent"),
    [
        ("tangents_1", "joint", True),
        ("tangents_token", "joint", True),
        ("cotangents_1", "joint", False),
        ("tangents_1", "post_grad", False),
    ],
)
def test_a_tangent_is_known_by_its_name(name, stage, is_tangent):
    graph = Graph()
    node = graph.placeholder(name)
    assert bool(Inputs(graph, stage).input_flags(node) & TANGENT) == is_tangent
