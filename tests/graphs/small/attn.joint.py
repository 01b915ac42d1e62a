def forward(self, arg0_1: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu", arg1_1: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu", arg2_1: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu"):
    _scaled_dot_product_flash_attention_for_cpu_default = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default(arg1_1, arg0_1, arg2_1, scale = 0.35355339059327373)
    getitem: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu" = _scaled_dot_product_flash_attention_for_cpu_default[0]
    return (getitem,)
