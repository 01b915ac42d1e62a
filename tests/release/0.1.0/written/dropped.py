class GraphModule(torch.nn.Module):
    def forward(self, p: "b8[]", x: "f32[s0, 4][4, 1]cpu", b: "f32[4][1]cpu grad", t: "f32[4]", o: "f32[4]"):
        # rewright: static=b tangent=t constant=weight,w,scale disjoint=x,o pinned=kept global=scaling
        weight: "f32[4][1]cpu" = self.fc.weight
        w: "f32[4][1]cpu" = self.w

        # File: model.py:9 in forward, code: y = x * (self.fc.weight * 2)
        scale: "f32[4][1]cpu" = weight * 2;  weight = None
        y: "f32[s0, 4][4, 1]cpu" = x * scale;  x = scale = None
        mul = t * 2;  t = None
        kept: "f32[4]" = scaling.apply(mul);  mul = kept = None
        _print = torch.ops.aten._print.default('done');  _print = None
        true_graph_0 = self.true_graph_0
        false_graph_0 = self.false_graph_0
        cond = torch.ops.higher_order.cond(p, true_graph_0, false_graph_0, (y,));  p = true_graph_0 = false_graph_0 = y = None
        z: "f32[s0, 4][4, 1]cpu" = cond[0];  cond = None
        add = z + w;  z = w = None
        add_1 = add + b;  add = b = None
        mul_1 = add_1 * o;  add_1 = o = None
        return (mul_1,)

    class true_graph_0(torch.nn.Module):
        def forward(self, y: "f32[s0, 4][4, 1]cpu"):
            _print = torch.ops.aten._print.default('true');  _print = None
            sin = y.sin();  y = None
            return (sin,)

    class false_graph_0(torch.nn.Module):
        def forward(self, y: "f32[s0, 4][4, 1]cpu"):
            cos = y.cos();  y = None
            return (cos,)
