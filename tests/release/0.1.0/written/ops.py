import mylib

def forward(self, x: "f32[2, 4][4, 1]cpu", y: "f32[2, 4][4, 1]cpu"):
    empty = torch.ops.aten.empty.memory_format([8], dtype = torch.int8)
    auto_functionalized = torch.ops.higher_order.auto_functionalized(torch.ops.t.relu_quant.default, result = empty, input = x);  empty = None
    getitem: "i8[8][1]cpu" = auto_functionalized[1];  auto_functionalized = None
    empty_1 = torch.ops.aten.empty.memory_format([8], dtype = torch.int8)
    auto_functionalized_1 = torch.ops.higher_order.auto_functionalized(torch.ops.t.relu_quant.default, result = empty_1, input = y);  empty_1 = None
    getitem_1: "i8[8][1]cpu" = auto_functionalized_1[1];  auto_functionalized_1 = None
    show: "f32[2, 4][4, 1]cpu" = torch.ops.t.show.default(x, [1, 2, 0.5, False, 'mean', [3, 3], [], torch.int8])
    show_1: "f32[2, 4][4, 1]cpu" = torch.ops.t.show.default(x, 'rest')
    show_2: "f32[2, 4][4, 1]cpu" = torch.ops.t.show.default(x, [[2, 2], torch.int8, [1]])
    show_3: "f32[2, 4][4, 1]cpu" = torch.ops.t.show.default(y, [x, 0])
    abs_1 = y.abs()
    mix = torch.ops.t.mix.Tensor(x, abs_1, 1);  abs_1 = None
    erf = x.erf()
    show_4: "f32[2, 4][4, 1]cpu" = torch.ops.t.show.default(erf, [True, True, False]);  erf = None
    g: "f32[2, 4][4, 1]cpu" = torch.ops.t.g.default(x)
    g_1: "f32[2, 4][4, 1]cpu" = torch.ops.t.g.default(y);  y = None
    g_2: "f32[2, 4][4, 1]cpu" = torch.ops.t.g.default(x)
    ask = torch.ops.t.ask(x, 'alias')
    ask_1 = torch.ops.t.ask(x, 'view')
    ask_2 = torch.ops.t.ask(x, 'write')
    step: "f32[2, 4][4, 1]cpu" = torch.ops.t.step.default(x, False)
    keeps: "f32[2, 4][4, 1]cpu" = torch.ops.t.keeps.default(x)
    ask_3 = torch.ops.t.ask(x, 'draw');  x = None
    return (getitem, getitem_1, show, show_1, show_2, show_3, mix, show_4, g, g_1, g_2, ask, ask_1, ask_2, step, keeps, ask_3)
