def forward(self, x: "f16[2, 3][1, 2]cuda:0 offset=4 nograd", s0: "Sym(s0)", y: "f32[s0, 8]", z: "f32[s0, 4]"):
    return (
        torch.ops.t.ask(x, "params"),
        torch.ops.t.ask(x, "literals"),
        torch.ops.t.ask(x, "arithmetic"),
        torch.ops.t.ask(x, "logic"),
        torch.ops.t.ask(x, "lists"),
        torch.ops.t.ask(x, "functions"),
        torch.ops.t.ask(x, "attributes"),
        torch.ops.t.ask(x, "types"),
        torch.ops.t.ask(x, "unknown"),
        torch.ops.t.ask(y, "symbolic"),
        torch.ops.t.ask(z, "symbolic"),
        torch.ops.t.ask(y, "tensors"),
        torch.ops.t.ask(x, "extern"),
    )
