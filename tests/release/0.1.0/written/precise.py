def forward(self, x: "f32[4]", y: "f32[4]"):
    # rewright: disjoint=x,y
    # File: model.py:4 in forward, code: y *= 3
    y *= 3;  y_1 = y;  y = None

    # File: model.py:5 in forward, code: return e + x, (-(-y)).sin()
    sub: "f32[4][1]" = torch.ops.aten.sub.Tensor(x, x);  x = None
    sin = y_1.sin();  y_1 = None
    return (sub, sin)
