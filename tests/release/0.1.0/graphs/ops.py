import mylib

def forward(self, x: "f32[2, 4][4, 1]cpu", y: "f32[2, 4][4, 1]cpu"):
    relu = torch.ops.aten.relu.default(x)
    empty = torch.ops.aten.empty.memory_format([8], dtype=torch.int8)
    v1 = torch.ops.higher_order.auto_functionalized(torch.ops.t.quant.default, result=empty, input=relu)
    relu_1 = torch.ops.aten.relu.default(y)
    empty_1 = torch.ops.aten.empty.memory_format([8], dtype=torch.int8)
    v2 = torch.ops.higher_order.auto_functionalized_v2(torch.ops.t.quant.default, input=relu_1, _result_base_index=0, _all_bases=[empty_1])
    return (
        v1[1],
        v2[1],
        torch.ops.t.schema(x, f=[3, 3], h=torch.int8),
        x.gather_all(1, 2),
        torch.ops.t.ask(x, "pair"),
        mylib.mixed(y.abs(), x, swap=True),
        torch.ops.t.mix.Tensor(x, y.abs(), 1),
        torch.ops.t.ask(x.erf(), "tags"),
        mylib.f(x),
        mylib.plain(y),
        mylib.nn.again(x),
        torch.ops.t.ask(x, "alias"),
        torch.ops.t.ask(x, "view"),
        torch.ops.t.ask(x, "write"),
        torch.ops.t.ask(x, "read"),
        torch.ops.t.ask(x, "save"),
        torch.ops.t.ask(x, "draw"),
    )
