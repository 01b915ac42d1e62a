def forward(self, arg0_1: "f32[4, 8][8, 1]cpu", arg1_1: "f32[8, 16][16, 1]cpu", arg2_1: "f32[16][1]cpu"):
    addmm_default: "f32[4, 16][16, 1]cpu" = torch.ops.aten.addmm.default(arg2_1, arg0_1, arg1_1)
    return (addmm_default,)
