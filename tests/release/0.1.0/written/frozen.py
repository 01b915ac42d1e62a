class GraphModule(torch.nn.Module):
    def forward(self, token: "f32[0][1]cpu", p: "b8[]", x: "f32[s0, 4][4, 1]cpu", b: "f32[4][1]cpu grad", t: "f32[4]", o: "f32[4]"):
        # rewright: static=b token=token tangent=t constant=weight,w,scale disjoint=x,o pinned=kept global=scaling
        weight: "f32[4][1]cpu" = self.fc.weight
        w: "f32[4][1]cpu" = self.w

        # File: model.py:9 in forward, code: y = x * (self.fc.weight * 2)
        scale: "f32[4][1]cpu" = weight * 2;  weight = None
        y: "f32[s0, 4][4, 1]cpu" = x * scale;  x = scale = None
        mul = t * 2;  t = None
        kept: "f32[4]" = scaling.apply(mul);  mul = kept = None
        _print = torch.ops.higher_order.with_effects(token, torch.ops.aten._print.default, 'done');  token = None
        getitem: "f32[0][1]cpu" = _print[0];  _print = None
        true_graph_0 = self.true_graph_0
        false_graph_0 = self.false_graph_0
        cond = torch.ops.higher_order.cond(p, true_graph_0, false_graph_0, (y,));  p = true_graph_0 = false_graph_0 = y = None
        z: "f32[s0, 4][4, 1]cpu" = cond[0];  cond = None
        add = z + w;  z = w = None
        add_1 = add + b;  add = b = None
        neg = -add_1;  add_1 = None
        neg_1 = -neg;  neg = None
        mul_1 = neg_1 * o;  neg_1 = o = None
        return (getitem, mul_1)

    class true_graph_0(torch.nn.Module):
        def forward(self, y: "f32[s0, 4][4, 1]cpu"):
            _make_token: "f32[0][1]cpu" = torch.ops.prims._make_token.default()
            _print = torch.ops.higher_order.with_effects(_make_token, torch.ops.aten._print.default, 'true');  _make_token = None
            getitem: "f32[0][1]cpu" = _print[0];  _print = None
            neg = -y;  y = None
            neg_1 = -neg;  neg = None
            sin = neg_1.sin();  neg_1 = None
            _sink_tokens = torch.ops.prims._sink_tokens.default([getitem]);  getitem = _sink_tokens = None
            return (sin,)

    class false_graph_0(torch.nn.Module):
        def forward(self, y: "f32[s0, 4][4, 1]cpu"):
            cos = y.cos();  y = None
            return (cos,)
