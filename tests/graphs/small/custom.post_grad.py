def forward(self, arg0_1: "f32[4, 8][8, 1]cpu", arg1_1: "f32[][]cpu", arg2_1: "f32[4, 24][24, 1]cpu", arg3_1: "f32[8][1]cpu"):
    relu: "f32[4, 8][8, 1]cpu" = torch.ops.aten.relu.default(arg0_1)
    empty: "f32[4, 8][8, 1]cpu" = torch.ops.aten.empty.memory_format([4, 8], device = device(type='cpu'), pin_memory = False)
    auto_functionalized_v2 = torch.ops.higher_order.auto_functionalized_v2(torch.ops.demo.quant.default, x = relu, s = arg1_1, _out_base_index = 0, _all_bases = [empty])
    getitem_1: "f32[4, 8][8, 1]cpu" = auto_functionalized_v2[1]
    sin: "f32[4, 24][24, 1]cpu" = torch.ops.aten.sin.default(arg2_1)
    auto_functionalized_v2_1 = torch.ops.higher_order.auto_functionalized_v2(torch.ops.demo.rope.default, c = arg3_1, _q_base_index = 0, _q_slice_dim = 1, _q_slice_start = 0, _q_slice_end = 8, _k_base_index = 0, _k_slice_dim = 1, _k_slice_start = 8, _k_slice_end = 16, _all_bases = [sin])
    getitem_6: "f32[4, 24][24, 1]cpu" = auto_functionalized_v2_1[1]
    split_1 = torch.ops.aten.split.Tensor(getitem_6, 8, -1)
    getitem_7: "f32[4, 8][24, 1]cpu" = split_1[0]
    split_2 = torch.ops.aten.split.Tensor(getitem_6, 8, -1)
    getitem_11: "f32[4, 8][24, 1]cpu" = split_2[1]
    split_3 = torch.ops.aten.split.Tensor(getitem_6, 8, -1)
    getitem_15: "f32[4, 8][24, 1]cpu" = split_3[2]
    add: "f32[4, 8][8, 1]cpu" = torch.ops.aten.add.Tensor(getitem_1, 1)
    cos: "f32[4, 8][8, 1]cpu" = torch.ops.aten.cos.default(getitem_7)
    exp: "f32[4, 8][8, 1]cpu" = torch.ops.aten.exp.default(getitem_11)
    mul: "f32[4, 8][8, 1]cpu" = torch.ops.aten.mul.Tensor(cos, exp)
    add_1: "f32[4, 8][8, 1]cpu" = torch.ops.aten.add.Tensor(mul, getitem_15)
    return (add, add_1)
