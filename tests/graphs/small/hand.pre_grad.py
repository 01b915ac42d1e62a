def forward(self, L_x_: "f32[4, 8][8, 1]cpu", L_w_: "f32[4, 8][8, 1]cpu"):
    l_x_ = L_x_
    l_w_ = L_w_
    mul: "f32[4, 8][8, 1]cpu" = 0.5 * l_x_
    pow_1: "f32[4, 8][8, 1]cpu" = l_x_ ** 3
    mul_1: "f32[4, 8][8, 1]cpu" = 0.044715 * pow_1
    add: "f32[4, 8][8, 1]cpu" = l_x_ + mul_1
    mul_2: "f32[4, 8][8, 1]cpu" = 0.79788456 * add
    tanh: "f32[4, 8][8, 1]cpu" = torch.tanh(mul_2)
    add_1: "f32[4, 8][8, 1]cpu" = 1 + tanh
    mul_3: "f32[4, 8][8, 1]cpu" = mul * add_1
    cos: "f32[4, 8][8, 1]cpu" = l_x_.cos()
    cos_1: "f32[4, 8][8, 1]cpu" = l_x_.cos()
    mul_4: "f32[4, 8][8, 1]cpu" = 1.702 * cos_1
    sigmoid: "f32[4, 8][8, 1]cpu" = torch.sigmoid(mul_4)
    mul_5: "f32[4, 8][8, 1]cpu" = cos * sigmoid
    mean: "f32[4, 1][1, 1]cpu" = l_w_.mean(-1, keepdim = True)
    sub: "f32[4, 8][8, 1]cpu" = l_w_ - mean
    var: "f32[4, 1][1, 1]cpu" = l_w_.var(-1, keepdim = True, unbiased = False)
    add_2: "f32[4, 1][1, 1]cpu" = var + 1e-05
    sqrt: "f32[4, 1][1, 1]cpu" = torch.sqrt(add_2)
    truediv: "f32[4, 8][8, 1]cpu" = sub / sqrt
    return (mul_3, mul_5, truediv)
