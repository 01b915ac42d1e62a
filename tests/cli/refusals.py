"""Rules and statements for the safety tests, and what comes of a rule on a graph."""

TIMES_ONE = "match x * 1 rewrite x"
NO_CLONE = "match aten.clone(x) rewrite x"
SAME_VIEW = "match aten.view(x, size) where size == x.shape rewrite x"
NO_CONTIGUOUS = "match aten.contiguous(x) rewrite x"
NEGATED_SUM = "match -x + y rewrite y - x"
COMMON = "let a = t.f(x)  match a, t.f(x)  rewrite a, a"
TURNED = "match t.f(x) rewrite aten.t(t.g(aten.contiguous(aten.t(x))))"
JOINED = "match x @ p, x @ q  let both = x @ aten.stack([p, q])  rewrite both[0], both[1]"
OFF = "off = torch._C._set_grad_enabled(False)"
ON = "on = torch._C._set_grad_enabled(True)"
FIRES = "fires"


def outcome(engine, rule, body, mode="precise", stage="pre_grad", **where):
    rules = "op t::sink(Tensor x) -> Tensor { returns tensor([], x.dtype) saves nothing }\n"
    rules += f"rule r {{ {rule} }}"
    result = engine.rewrite(rules, body, "--mutation", mode, stage=stage, **where)
    return FIRES if result.fired else " ".join(result.refused)
