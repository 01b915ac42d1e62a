class GraphModule(torch.nn.Module):
    def forward(self, p: "b8[]", x: "f32[s0, 4][4, 1]cpu", w: "f32[4][1]cpu", b: "f32[4][1]cpu grad", t: "f32[4]", o: "f32[4]"):
        # rewright: tangent=t disjoint=x,o pinned=kept
        weight: "f32[4][1]cpu" = self.fc.weight
        # File: model.py:9 in forward, code: y = x * (self.fc.weight * 2)
        scale: "f32[4][1]cpu" = weight * 2
        y: "f32[s0, 4][4, 1]cpu" = x * scale
        kept: "f32[4]" = scaling.apply(t * 2)
        _print = torch.ops.aten._print.default('done')
        true_graph_0 = self.true_graph_0
        false_graph_0 = self.false_graph_0
        cond = torch.ops.higher_order.cond(p, true_graph_0, false_graph_0, (y,))
        z: "f32[s0, 4][4, 1]cpu" = cond[0]
        return ((-(-(z + w + b))) * o,)

    class true_graph_0(torch.nn.Module):
        def forward(self, y: "f32[s0, 4][4, 1]cpu"):
            _print = torch.ops.aten._print.default('true')
            return ((-(-y)).sin(),)

    class false_graph_0(torch.nn.Module):
        def forward(self, y: "f32[s0, 4][4, 1]cpu"):
            return (y.cos(),)
