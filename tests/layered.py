"""Rules, and the dump of a model with many layers, for the tests of the report."""

import json
import re

RULES = """\
rule silu {
    match x * aten.sigmoid(x)
    rewrite aten.silu(x)
}
rule unneg { match -(-x) rewrite x }
rule unused { match aten.erf(aten.erfinv(x)) rewrite x }
"""
# What a user's text might do to a page that took it for markup.
MARKUP = "</script><script>window.ran='1'</script><!--<img src=x onerror=window.ran=1>&amp;'"


def dump(layers, *, leaky=(), other=(), stage="post_grad", named=True, code="h * h.sigmoid()"):
    """The `leaky` layers also return their gate. The `other` ones have tanh for sigmoid."""
    record = [f"stage => {stage}"]
    lines, outputs = [], []
    for i in range(layers):
        record += [f"layer from h{i} => blocks.{i}"] if named else []
        lines += [
            f"# File: model.py:7 in forward, code: {code}",
            f'h{i}: "f32[4, 4]" = torch.ops.aten.mm.default(y{i}, w)',
            f'gate{i}: "f32[4, 4]" = torch.ops.aten.{"tanh" if i in other else "sigmoid"}(h{i})',
            f'y{i + 1}: "f32[4, 4]" = torch.ops.aten.mul.Tensor(h{i}, gate{i})',
        ]
        outputs += [f"gate{i}"] if i in leaky else []
    return "".join(
        [
            *(f"# recorded: {line}\n" for line in record),
            'def forward(self, y0: "f32[4, 4]", w: "f32[4, 4]"):\n',
            *(f"    {line}\n" for line in lines),
            f"    return ({', '.join([f'y{layers}', *outputs])},)\n",
        ]
    )


def graphs_in(page):
    """The data of each graph of a page."""
    lines = re.findall(r'(?m)^<script type="application/json">(.*)</script>$', page)
    assert not any("<" in line for line in lines)
    return [json.loads(line) for line in lines]


def summary_of(graph):
    words = {rule["name"]: [part["words"] for part in rule["summary"]] for rule in graph["rules"]}
    return {name: "; ".join(parts) for name, parts in words.items() if parts}
