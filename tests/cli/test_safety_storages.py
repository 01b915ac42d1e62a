"""A write is found in a storage with many views. tests/storages/ has the random programs."""

import pytest

TYPE = '"f32[4, 4][4, 1]cpu nograd"'
INPUTS = ", ".join(f"{name}: {TYPE}" for name in "xyz")
RULES = "rule negated_sum { match aten.add(aten.neg(a), b: Tensor) rewrite aten.sub(b, a) }"
VIEWS = "; ".join(f"v{i + 1} = v{i}.t()" for i in range(40))


@pytest.mark.parametrize(
    ("before", "within", "after", "fires"),
    [
        (f"u = x.flip(0); v0 = u.t(); {VIEWS}", "v40.add_(1)", "z.flip(0)", False),
        (f"u = x.flip(0); v0 = x.flip(0); {VIEWS}", "v40.add_(1)", "z.flip(0)", True),
        ("u = x.view(4, 4); v = z.t()", "v.add_(1)", "x.add_(1)", False),  # z may be x
        ("u = x.view(4, 4); v = z.t()", "v.add_(1)", "z.double().add_(1)", False),
        ("u = x.view(4, 4); v = z.double()", "v.add_(1)", "v.add_(1)", True),
        ("u = x.flip(0); v = u.double()", "v.add_(1)", "z.flip(0)", True),
        ("u = x.flip(0); v = u.float()", "v.add_(1)", "z.flip(0)", False),
        ("u = x.flip(0); v = u.t()", "operator.setitem(v, 0, 3)", "z.flip(0)", False),
        ("u = x.flip(0); p = u.split(2); v = p[1]", "v.add_(1)", "z.flip(0)", False),
    ],
)
def test_a_write_is_found_wherever_it_lies_in_the_storage(engine, before, within, after, fires):
    body = f"{before}; k = y.flip(0); e = -u; w = {within}; s = e + k; last = {after}; s"
    result = engine.rewrite(RULES, body, "--mutation", "precise", stage="pre_grad", inputs=INPUTS)
    assert (result.fired, result.refused) == (
        ({"negated_sum": 1}, {}) if fires else ({}, {"mutation": 1})
    )
