def forward(self, arg0_1: "f32[4, 8][8, 1]cpu", arg1_1: "f32[8, 16][16, 1]cpu", arg2_1: "f32[16][1]cpu"):
    mm: "f32[4, 16][16, 1]cpu" = torch.ops.aten.mm.default(arg0_1, arg1_1)
    add: "f32[4, 16][16, 1]cpu" = torch.ops.aten.add.Tensor(mm, arg2_1)
    return (add,)
