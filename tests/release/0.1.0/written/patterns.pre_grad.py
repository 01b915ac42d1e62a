def forward(self, x: "f32[4, 4]", y: "f32[4, 4]", q: "f32[4, 2]", k: "f32[4, 3]"):
    tan = y.tan()
    show: "f32[4, 4]" = torch.ops.t.show.default(x, 'wildcard')
    show_1: "f32[4, 4]" = torch.ops.t.show.default(x, 'repeated')
    any_1 = torch.ops.t.any(x, 'repeated', y)
    show_2: "f32[4, 4]" = torch.ops.t.show.default(x, 7)
    any_2 = torch.ops.t.any(x, 'param', 8)
    show_3: "f32[4, 4]" = torch.ops.t.show.default(x, 'default')
    any_3 = torch.ops.t.any(x, 'default', 1)
    show_4: "f32[4, 4]" = torch.ops.t.show.default(x, 'rest')
    show_5: "f32[4, 4]" = torch.ops.t.show.default(x, 'constants')
    any_4 = torch.ops.t.any(x, 'constants', [True, -inf, True, None, 'sum', torch.float16, 2, -0.0])
    show_6: "f32[4, 4]" = torch.ops.t.show.default(x, [y, 1.5, 2, 2.5, False, 's', [1], (2, 3), 1, 5, 2, torch.int8, device(type='cpu')])
    show_7: "f32[4, 4]" = torch.ops.t.show.default(x, [4, [2, 3], 1])
    show_8: "f32[4, 4]" = torch.ops.t.show.default(x, 1)
    show_9: "f32[4, 4]" = torch.ops.t.show.default(x, [False, y, None])
    show_10: "f32[4, 4]" = torch.ops.t.show.default(x, [True, None, y])
    show_11: "f32[4, 4]" = torch.ops.t.show.default(x, y)
    show_12: "f32[4, 4]" = torch.ops.t.show.default(x, [x, y, 3])
    show_13: "f32[4, 4]" = torch.ops.t.show.default(x, y)
    show_14: "f32[4, 4]" = torch.ops.t.show.default(x, [[2, 8], torch.float16])
    show_15: "f32[4, 4]" = torch.ops.t.show.default(x, 2)
    show_16: "f32[4, 4]" = torch.ops.t.show.default(x, None)
    show_17: "f32[4, 4]" = torch.ops.t.show.default(x, y)
    amin: "f32[4, 1][1, 1]" = torch.ops.aten.amin.default(x, [1], True)
    neg: "f32[4, 1][1, 1]" = torch.ops.aten.neg.default(amin);  amin = None
    cumsum: "f32[4, 4][4, 1]" = torch.ops.aten.cumsum.default(x, 1)
    neg_1: "f32[4, 4][4, 1]" = torch.ops.aten.neg.default(cumsum);  cumsum = None
    show_18: "f32[4, 4]" = torch.ops.t.show.default(x, [x, y, q])
    show_19: "f32[4, 4]" = torch.ops.t.show.default(x, [[x, y], [2, 3]])
    mul = x * 2
    mul_1 = y * 1
    many = torch.ops.t.many(x, 'zip', [mul, mul_1]);  mul = mul_1 = None
    show_20: "f32[4, 4]" = torch.ops.t.show.default(x, [y, 2, 1])
    show_21: "f32[4, 4]" = torch.ops.t.show.default(x, y)
    aminmax = torch.ops.aten.aminmax.default(x)
    getitem: "f32[][]" = aminmax[0]
    getitem_1: "f32[][]" = aminmax[1];  aminmax = None
    f: "f32[4, 4]" = torch.ops.t.f.default(x)
    g: "f32[4, 4]" = torch.ops.t.g.default(x)
    f_1: "f32[4, 4]" = torch.ops.t.f.default(y)
    show_22: "f32[4, 4]" = torch.ops.t.show.default(y, 'first')
    show_23: "f32[4, 4]" = torch.ops.t.show.default(y, 'second');  y = None
    cat: "f32[4, 5][5, 1]" = torch.ops.aten.cat.default([q, k], 1);  q = k = None
    matmul: "f32[4, 5][5, 1]" = torch.ops.aten.matmul.default(x, cat);  cat = None
    split = torch.ops.aten.split.sizes(matmul, [2, 3], 1);  matmul = None
    getitem_2: "f32[4, 2][5, 1]" = split[0]
    getitem_3: "f32[4, 3][5, 1]" = split[1];  split = None
    sum_1 = getitem_2.sum();  getitem_2 = None
    sum_2 = getitem_3.sum();  getitem_3 = None
    show_24: "f32[4, 4]" = torch.ops.t.show.default(x, 'high')
    show_25: "f32[4, 4]" = torch.ops.t.show.default(x, ['pre_grad', 'early'])
    f_2: "f32[4, 4]" = torch.ops.t.f.default(x)
    ask: "f32[4, 4]" = torch.ops.t.ask.default(f_2, 'once');  f_2 = None
    sum_3: "f64[][]" = torch.ops.aten.sum.default(x, dtype = torch.float64);  x = None
    return (show, show_1, any_1, show_2, any_2, show_3, any_3, show_4, show_5, any_4, show_6, show_7, show_8, show_9, show_10, show_11, tan, show_12, show_13, show_14, show_15, show_16, show_17, neg, neg_1, show_18, show_19, many, show_20, show_21, getitem, getitem_1, f, g, f_1, show_22, show_23, sum_1, sum_2, show_24, show_25, ask, sum_3)
