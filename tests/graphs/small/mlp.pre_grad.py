def forward(self, L_x_: "f32[2, 4, 8][32, 8, 1]cpu", L_w_: "f32[16, 8][8, 1]cpu", L_b_: "f32[16][1]cpu", L_w2_: "f32[8, 16][16, 1]cpu", L_b2_: "f32[8][1]cpu"):
    l_x_ = L_x_
    l_w_ = L_w_
    l_b_ = L_b_
    l_w2_ = L_w2_
    l_b2_ = L_b2_
    linear: "f32[2, 4, 16][64, 16, 1]cpu" = torch._C._nn.linear(l_x_, l_w_, l_b_)
    gelu: "f32[2, 4, 16][64, 16, 1]cpu" = torch._C._nn.gelu(linear, approximate = 'tanh')
    linear_1: "f32[2, 4, 8][32, 8, 1]cpu" = torch._C._nn.linear(gelu, l_w2_, l_b2_)
    add: "f32[2, 4, 8][32, 8, 1]cpu" = linear_1 + l_x_
    return (add,)
