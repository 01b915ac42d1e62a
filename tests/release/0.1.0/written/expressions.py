def forward(self, x: "f16[2, 3][1, 2]cuda:0 offset=4 nograd", s0: "Sym(s0)", y: "f32[s0, 8]", z: "f32[s0, 4]"):
    # rewright: static=x
    show: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [3, 0.25, False, 'a\tb', torch.bfloat16, [1, 2], [4, 5], None])
    show_1: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [16, 15, 3, 1000, 0.001, 0.5, 'ab', '\\n', [1], [], inf, nan, 3.141592653589793, 2.718281828459045, inf, torch.strided, torch.channels_last, torch.float16])
    show_2: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [7, -2, 3.5, -4, 2, 512, -4, 1, -6, 2, 7, 5, 16, 8, [1, 2], [0, 0]])
    show_3: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [True, False, True, True, True, True, False, True, True, False, False, True, 0, 2, True, False])
    show_4: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [[1, 2, 5], [5, 2, 1, 3], 5, [3, 30, 5, 50], 11, 8, 3, 5, [5, 3]])
    show_5: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [1, [1, 3, 5], [[1, 2]], [[0, 5]], [2, 1], [1, 2], [1], [1], False, True, 6, 1, 2, 1, 2, 2.0, False, 2, True, 6, 8, 3.0, 1.0, 0.0, 3.0, -1, 1])
    show_6: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [[2, 3], [1, 2], 4, 2, 6, torch.float16, device(type='cuda', index=0), False, False, True, True, False, True, None, True, False, False, False, 2, 'cuda', True])
    show_7: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, [[2, 3], True, torch.float16, None, False, torch.int8, [5, 1], [1, 2], [2, 2]])
    show_8: "f16[2, 3][1, 2]cuda:0" = torch.ops.t.show.default(x, ['unknown', 'unknown', 'known'])
    mul: "Sym(2*s0)" = s0 * 2;  s0 = None
    show_9: "f32[s0, 8]" = torch.ops.t.show.default(y, mul);  mul = None
    ask = torch.ops.t.ask(z, 'symbolic');  z = None
    add: "f32[s0, 8]" = torch.ops.aten.add.Tensor(y, 1)
    sub: "f32[s0, 8]" = torch.ops.aten.sub.Tensor(1, y)
    slice_1: "f32[s0, 2]" = torch.ops.aten.slice.Tensor(y, -1, None, 2)
    select: "f32[8]" = torch.ops.aten.select.int(y, 0, 0)
    gt: "b8[s0, 8]" = torch.ops.aten.gt.Scalar(y, 0)
    gt_1: "b8[s0, 8]" = torch.ops.aten.gt.Scalar(y, 1)
    where: "f32[s0, 8]" = torch.ops.aten.where.self(gt_1, y, y);  gt_1 = None
    sort = torch.ops.aten.sort.default(y)
    getitem: "i64[s0, 8]" = sort[1];  sort = None
    show_10: "f32[s0, 8]" = torch.ops.t.show.default(y, [add, sub, slice_1, select, gt, where, getitem]);  y = add = sub = slice_1 = select = gt = where = getitem = None
    ask_1 = torch.ops.t.ask(x, 'extern');  x = None
    return (show, show_1, show_2, show_3, show_4, show_5, show_6, show_7, show_8, show_9, ask, show_10, ask_1)
