def forward(self, L_k_: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu", L_q_: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu", L_v_: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu"):
    l_k_ = L_k_
    l_q_ = L_q_
    l_v_ = L_v_
    transpose: "f32[2, 2, 8, 5][80, 40, 1, 8]cpu" = l_k_.transpose(-2, -1)
    matmul: "f32[2, 2, 5, 5][50, 25, 5, 1]cpu" = l_q_ @ transpose
    div: "f32[2, 2, 5, 5][50, 25, 5, 1]cpu" = matmul.div(2.8284271247461903)
    softmax: "f32[2, 2, 5, 5][50, 25, 5, 1]cpu" = div.softmax(-1)
    matmul_1: "f32[2, 2, 5, 8][80, 40, 8, 1]cpu" = softmax @ l_v_
    return (matmul_1,)
