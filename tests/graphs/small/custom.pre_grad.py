def forward(self, L_x_: "f32[4, 8][8, 1]cpu", L_s_: "f32[][]cpu", L_qkv_: "f32[4, 24][24, 1]cpu", L_c_: "f32[8][1]cpu"):
    l_x_ = L_x_
    l_s_ = L_s_
    l_qkv_ = L_qkv_
    l_c_ = L_c_
    o: "f32[4, 8][8, 1]cpu" = torch.empty(4, 8)
    relu: "f32[4, 8][8, 1]cpu" = l_x_.relu()
    quant_default = torch.ops.demo.quant.default(o, relu, l_s_)
    t: "f32[4, 24][24, 1]cpu" = l_qkv_.sin()
    split = t.split(8, -1)
    q: "f32[4, 8][24, 1]cpu" = split[0]
    k: "f32[4, 8][24, 1]cpu" = split[1]
    v: "f32[4, 8][24, 1]cpu" = split[2]
    rope_default = torch.ops.demo.rope.default(q, k, l_c_)
    add: "f32[4, 8][8, 1]cpu" = o + 1
    cos: "f32[4, 8][8, 1]cpu" = q.cos()
    exp: "f32[4, 8][8, 1]cpu" = k.exp()
    mul: "f32[4, 8][8, 1]cpu" = cos * exp
    add_1: "f32[4, 8][8, 1]cpu" = mul + v
    return (add, add_1)
