"""Static inputs under torch.compile."""

import logging
import warnings

import pytest
import torch
from fx_graphs import record
from torch._guards import TracingContext
from torch._inductor import cudagraph_trees

import rewright

pytestmark = pytest.mark.usefixtures("fresh_compiler")
WEIGHT = torch.nn.Parameter(torch.randn(2, 2))


def audit(program, tamper=None):
    """PyTorch's own static positions in each post-grad graph, and the audit's warnings."""
    positions = []

    def look(_):
        listed = TracingContext.get().fw_metadata.static_input_indices
        listed[:] = tamper or listed
        positions.append(list(listed))

    options = {
        "post_grad_custom_pre_pass": look,
        "post_grad_custom_post_pass": rewright.StaticAudit(),
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = torch.compile(program, options=options)(torch.randn(2, 2))
        if result.requires_grad:
            result.backward(torch.ones(2, 2))
    return positions, [str(w.message) for w in caught if str(w.message).startswith("rewright")]


@pytest.mark.parametrize("training", [False, True])
def test_the_audit_is_silent_where_pytorch_is_right(training, caplog):
    caplog.set_level(logging.INFO, "rewright")
    with torch.set_grad_enabled(training):
        _, messages = audit(lambda x: x @ WEIGHT)
    assert messages == []
    audits = [each.getMessage() for each in caplog.records if each.name == "rewright"]
    assert audits == ["static inputs: [1], and PyTorch has [1]"]


def test_the_audit_names_the_inputs_that_are_wrong():
    with torch.no_grad():
        _, (message,) = audit(lambda x: x @ WEIGHT, tamper=[0, 2])
    assert "leaves out G['WEIGHT'] (input 1)" in message
    assert "includes L['x'] (input 0), input 2, which does not exist" in message


def test_the_audit_sees_through_an_effect_token():
    """PyTorch 2.14.1 does not move the positions back when it removes the token."""
    with torch.no_grad():
        (positions,), messages = audit(lambda x: record(WEIGHT.mm(x)))
    if torch.__version__.startswith("2.14.1"):
        assert positions == [1]
    assert len(messages) == (positions != [0])
    assert all("leaves out G['WEIGHT'] (input 0)" in message for message in messages)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA graphs need a GPU")
def test_rules_cause_no_more_cuda_graphs(rules, record_property):
    path = rules("""
        rule square in pre_grad { match aten.pow(x, 2) rewrite x * x }
        rule negated_sum in joint { match -x + y rewrite y - x }
        rule addmm in post_grad { match aten.addmm(c, a, b) rewrite aten.mm(a, b) + c }
    """)
    linear = torch.nn.Linear(64, 64).cuda()
    state = torch.zeros(8, 64, device="cuda")
    torch._dynamo.mark_static_address(state)

    def model(x, state):
        return -linear(x).pow(2) + state

    def recorded(options):
        """How many graphs five steps record, and the static inputs that the last one has."""
        torch.compiler.reset()
        # torch.compile takes a mode or options, but not both.
        with torch._inductor.config.patch(options), torch.no_grad():
            compiled = torch.compile(model, mode="reduce-overhead")
            for _ in range(5):
                x = torch.randn(8, 64, device="cuda")
                state.add_(1)
                torch.testing.assert_close(
                    compiled(x, state), model(x, state), rtol=1e-3, atol=1e-3
                )
        manager = cudagraph_trees.get_manager(state.device.index, create_if_none_exists=False)
        return manager.new_graph_id().id, sorted(manager.current_node.static_input_idxs)

    options = rewright.options(path)
    (plain, plain_static), (rewritten, static) = recorded({}), recorded(options)
    record_property("cuda_graphs", {"without": plain, "with": rewritten, "static": static})
    assert [p.fired for p in options.values()] == [{"square": 1}, {"negated_sum": 1}, {"addmm": 1}]
    assert 1 <= rewritten <= plain
    assert static == plain_static
    assert len(static) == 3
