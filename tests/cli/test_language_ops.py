"""Op blocks and spellings, as users write them for their own ops."""

import re

import pytest
from language import graph

UNARY = "op demo::k(Tensor x, bool flag=False) -> Tensor"


def declared(clauses):
    return f"{UNARY} {{ returns like(x) {clauses} }}\n"


def made_type(engine, returns, inputs='x: "f16[2, 3][1, 2]cuda:0", y: "f32[3][1]cuda:0"'):
    """The annotation that a new node gets from the clauses."""
    rules = f"""
        op demo::k(Tensor x, Tensor y, int n=3) -> Tensor {{ {returns} }}
        rule r allow shape, dtype, strides, unchecked {{
            match t.use([a, b]) rewrite t.saw(demo.k(a, b))
        }}
    """
    text = engine.rewrite(rules, "t.use([x, y])", inputs=inputs).text
    return re.search(r'\bk(?:: "(.*)")? = ', text)[1]


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ("like(x)", "f16[2, 3][1, 2]cuda:0"),
        ("like(x, torch.int8)", "i8[2, 3][1, 2]cuda:0"),
        ("like(x, shape=[n, 2])", "f16[3, 2][2, 1]cuda:0"),
        ("like(x, strides=[6, 2])", "f16[2, 3][6, 2]cuda:0"),
        ('like(x, device="cpu")', "f16[2, 3][1, 2]cpu"),
        ("like(x, strides=unknown)", "f16[2, 3]cuda:0"),
        ("tensor([*x.shape[:-1], x.shape[-1] // n], y.dtype)", "f32[2, 1][1, 1]cuda:0"),
        ("tensor([], torch.bool)", "b8[][]cuda:0"),
        ("tensor(shape=[2], dtype=x.dtype, strides=[4])", "f16[2][4]cuda:0"),
        ("pointwise(operands)", "f32[2, 3][1, 2]cuda:0"),
        ("pointwise([x, 2.0], torch.bool)", "b8[2, 3][1, 2]cuda:0"),
        ("like(y, result_dtype([x, 1.5]))", "f16[3][1]cuda:0"),
        ("tensor(broadcast([[5, 1, 1], x.shape]), x.dtype)", "f16[5, 2, 3][6, 3, 1]cuda:0"),
        ("like(y, shape=[3, 1], strides=view_strides(y, [3, 1]))", "f32[3, 1][1, 1]cuda:0"),
        ("like(y) if view_strides(x, [6]) is None", "f32[3][1]cuda:0"),
        ("like(y) if not is_channels_last(x)", "f32[3][1]cuda:0"),
        ("like(x) if n == 2 returns like(y)", "f32[3][1]cuda:0"),
        ("like(y) if n == 3 returns like(x)", "f32[3][1]cuda:0"),
        ("like(x) if unknown returns like(y)", None),
        ("like(x) if provable(unknown) returns like(y)", "f32[3][1]cuda:0"),
        ("like(x) if n == 2", None),
        ("tensor(broadcast([[2], [3]]), x.dtype)", None),
        ("tensor([-1], x.dtype)", None),
    ],
)
def test_returns(engine, returns, expected):
    assert made_type(engine, f"returns {returns}") == expected


def test_returns_with_symbolic_sizes(engine):
    returns = "returns tensor([x.shape[0] * y.shape[0], x.shape[1] // 2], x.dtype)"
    inputs = 'x: "f32[s0, 2*s1][2*s1, 1]cpu", y: "f32[4][1]cpu"'
    assert made_type(engine, returns, inputs) == "f32[4*s0, s1][s1, 1]cpu"


def test_returns_of_several_results_and_lists(engine):
    before = """
        def row(x) = tensor(x.shape[1:], x.dtype)
        op demo::k(Tensor x) -> (Tensor, Tensor[]) {
            returns like(x, offset=1), [row(x) for _ in range(x.shape[0])]
        }
    """
    fact = "len(demo.k(x)[1]) == 4 and demo.k(x)[1][3].shape == [4] and demo.k(x)[0].offset == 1"
    assert engine.truth(fact, before=before) is True


def test_a_written_result_has_the_type_of_its_argument(engine):
    before = "op demo::k(Tensor x, Tensor(a!) out) -> Tensor(a!)"
    assert engine.truth("x.shape == [4]", "demo.k(x, t.f(y[0]))", before=before) is True


def test_a_schema_may_be_given_as_pytorch_prints_it(engine):
    rules = """
        op demo::k(Tensor($0! -> ) out, Tensor($1! -> )? other, Tensor x) -> ()
        rule r { match -x + y rewrite y - x }
    """
    body = "u = t.f(x); e = -u; w = demo.k({}); e + y"
    for arguments, refused in (("u, None, z", {"mutation": 1}), ("t.g(z), None, u", {})):
        result = engine.rewrite(rules, body.format(arguments), "--mutation", "precise")
        assert result.refused == refused


def test_the_first_overload_that_accepts_is_taken(engine):
    rules = """
        op demo::k.number(Tensor x, Scalar other) -> Tensor
        op demo::k.tensor(Tensor x, Tensor other) -> Tensor
        op demo::k.late(Tensor x, int other) -> Tensor
        op demo::k { returns like(x) }
        rule r { match t.f(a) rewrite demo.k(demo.k(a, a), 1) }
    """
    assert engine.rewrite(rules, "t.f(x)").calls == ["demo.k.tensor", "demo.k.number"]


def test_a_schema_as_pytorch_prints_it(engine):
    rules = """
        op demo::k(Tensor x, Tensor?[] others, SymInt[2] size=[1, 1], str mode="mean", *,
                   ScalarType? dtype=None, float eps=1.0000000000000001e-05,
                   MemoryFormat format=contiguous_format) -> Tensor output { returns like(x) }
        rule r { match demo.k(a, [None, _], size=2, eps=1e-5) rewrite t.f(a) }
    """
    body = "demo.k(x, [None, y], [2, 2], 'mean'), demo.k(x, [None, y], [2, 2], 'sum')"
    assert engine.rewrite(rules, body).calls == ["t.f.default", "demo.k"]


def test_a_block_adds_to_the_overloads_that_have_its_parameters(engine):
    before = "op aten::sum, aten::sin.default { tags mine } op aten::mean { tags mine if keepdim }"
    shown = '[v.has_tag("mine") for v in vs]'
    body = "t.f(torch.cat([x.sum(), x.sum(1), x.sin(), x.cos(), x.mean(), x.mean(1, True)]))"
    found = engine.bindings("t.f(shared(aten.cat(vs)))", body, shown, before=before)
    assert found == "[True, True, True, False, False, True]"
    fault = engine.fault("op aten::sin { tags mine if absent }")
    assert "absent" in fault.message


def test_an_engine_tag_that_this_version_lacks_is_an_error(engine):
    fault = engine.fault(declared("tags mine, engine.absent if flag"))
    assert "this version of the engine has no tag 'engine.absent'" in fault.message
    assert "expected a name" in engine.fault(declared("tags other.absent")).message


def test_commutative_with_a_condition(engine):
    before = "op demo::k(Tensor a, Tensor b, int n=0) -> Tensor { tags commutative if n == 0 }"
    assert engine.bindings("demo.k(-a, b, _)", "demo.k(x, -y)", "a, b", before=before) == "y, x"
    assert not engine.matches("demo.k(-a, b, _)", "demo.k(x, -y, 1)", before=before)


def test_wraps_numbers(engine):
    schema = "op demo::k(Tensor a, Tensor b) -> Tensor"
    assert engine.matches("demo.k(a, 2)", "demo.k(x, 2)", before=schema + "{ tags wraps_numbers }")
    assert not engine.matches("demo.k(a, 2)", "demo.k(x, 2)", before=schema)


@pytest.mark.parametrize("tag", ["random", "collective", "stateful"])
def test_an_op_with_an_effect_is_not_lost(engine, tag):
    rules = declared(f"tags {tag} if flag") + "rule r { match demo.k(a, _) rewrite t.f(a) }"
    result = engine.rewrite(rules, "demo.k(x), demo.k(y, True)")
    assert (result.outputs, result.refused) == (["t.f(x)", "demo.k(y, True)"], {"effect": 1})


SPAN = "rule r { match t.f(t.g(a)) rewrite t.h(a) }"


@pytest.mark.parametrize("clause", ["writes x if flag", "tags opaque if flag"])
@pytest.mark.parametrize(("flag", "fires"), [("False", True), ("True", False), ("b", False)])
def test_an_undeclared_write_is_a_barrier(engine, clause, flag, fires):
    body = f"v = t.g(x); w = demo.k(x, {flag}); t.f(v), w"
    inputs = 'x: "f32[4]", b: "Sym(bool)"'
    result = engine.rewrite(declared(clause) + SPAN, body, inputs=inputs, stage="pre_grad")
    assert bool(result.fired) == fires


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (declared("aliases x if flag"), ["demo.k(x)", "t.g(y)"]),
        (declared("aliases x if unknown"), ["t.f(x)", "t.g(y)"]),
        (declared("").replace("Tensor", "Tensor(a)"), ["t.f(x)", "t.g(y)"]),
        (declared("aliases x if flag").replace("Tensor", "Tensor(a)"), ["demo.k(x)", "t.g(y)"]),
    ],
)
def test_an_output_does_not_become_an_alias(engine, op, expected):
    rules = (
        "rule a { match t.f(v) rewrite demo.k(v) } rule b { match t.g(v) rewrite demo.k(v, True) }"
    )
    assert engine.rewrite(op + rules, "t.f(x), t.g(y)").outputs == expected


@pytest.mark.parametrize(
    ("clause", "fires"),
    [("", False), ("saves result", False), ("saves x", True), ("saves nothing", True)],
)
def test_what_autograd_saves_must_not_be_written(engine, clause, fires):
    rules = declared(clause) + "rule r { match a + 1 rewrite demo.k(a) }"
    inputs = 'x: "f32[4][1]cpu grad"'
    result = engine.rewrite(rules, "v = x + 1; v.mul_(2)", inputs=inputs, stage="pre_grad")
    assert (result.fired, result.refused) == (({"r": 1}, {}) if fires else ({}, {"autograd": 1}))


def test_matches(engine):
    before = declared("matches aten.mul(x, 2) if flag")
    assert engine.bindings("k * (a: Tensor)", "demo.k(x, True)", "a, k", before=before) == "x, 2"
    assert not engine.matches("a * 2", "demo.k(x)", before=before)
    assert not engine.matches("demo.k(a, True)", "x * 2", before=before)


def test_emits(engine):
    rules = declared('emits t.g(x) if stage == "joint" and x.rank == 2')
    rules += "rule r { match t.f(a) rewrite demo.k(a) }"
    body = "t.f(x), t.f(x[0])"
    assert engine.rewrite(rules, body, stage="joint").outputs == ["t.g(x)", "demo.k(x[0])"]
    assert engine.rewrite(rules, body).outputs == ["demo.k(x)", "demo.k(x[0])"]


def test_an_assertion_goes_with_its_argument(engine):
    rules = "op demo::check(Tensor x) -> () { tags assertion, reads_type_only }" + SPAN
    assert engine.rewrite(rules, "v = t.g(x); c = demo.check(v); t.f(v)").calls == ["t.h.default"]


def test_a_match_does_not_cross_a_change_of_mode(engine):
    rules = "op demo::enter() -> () { tags mode }" + SPAN
    assert engine.rewrite(rules, "v = t.g(x); m = demo.enter(); t.f(v)").refused == {"effect": 1}


@pytest.mark.parametrize(("clause", "fires"), [("", True), ("tags reads_strides", False)])
def test_an_op_that_reads_strides(engine, clause, fires):
    rules = f"{UNARY} {{ returns tensor(x.shape, x.dtype) {clause} }}"
    rules += "rule r { match t.f(a) rewrite aten.permute(t.g(a), [1, 0]) }"
    assert bool(engine.rewrite(rules, "demo.k(t.f(x))").fired) == fires


def test_an_uninitialized_result_is_no_constant(engine):
    for clause, constant in (("", True), ("tags uninitialized", False)):
        assert engine.truth("x.is_constant", "demo.k(self.w)", before=declared(clause)) is constant


@pytest.mark.parametrize(
    ("tags", "dim", "expected"),
    [("", 1, True), ("", 2, False), ("tags adds_dim", 2, True), ("tags literal_dims", 1, False)],
)
def test_dimensions(engine, tags, dim, expected):
    before = f"op demo::k(Tensor x, int dim) -> Tensor {{ {tags} }}"
    assert engine.matches("demo.k(a, -1)", f"demo.k(x, {dim})", before=before) == expected


@pytest.mark.parametrize("tags", ["", "tags slices"])
def test_slices(engine, tags):
    before = f"op demo::k(Tensor x, int dim, int? start, int? end) -> Tensor {{ {tags} }}"
    found = engine.matches("demo.k(a, 0, None, None)", "demo.k(x, 0, 0, 99)", before=before)
    assert found == bool(tags)


@pytest.mark.parametrize(
    ("spelling", "call", "expected"),
    [
        ("mylib.* = demo.*", "mylib.k(x, True)", "x, True"),
        ("mylib.go = demo.k", "mylib.go(x, flag=True)", "x, True"),
        ("mylib.go(flag, x) = demo.k(x, flag)", "mylib.go(True, x)", "x, True"),
        ("mylib.go(x, *, off=True) = demo.k(x, not off)", "mylib.go(x)", "x, False"),
        ("mylib.go(x, *, off=True) = demo.k(x, not off)", "mylib.go(x, False)", None),
        ("mylib.go(*xs) = demo.k(xs[-1], len(xs) > 1)", "mylib.go(x, y)", "y, True"),
        ("mylib.go(a) = demo.k(a) if isinstance(a, Tensor) else None", "mylib.go(2)", None),
        ("mylib.go(a) = None spell mylib.go(a) = demo.k(a, True)", "mylib.go(x)", "x, True"),
        ("Tensor.go(self) = demo.k(self, True)", "x.go()", "x, True"),
        ("getattr.K = demo.k", "x.K", "x, False"),
        ("torch.sin = demo.k", "torch.sin(x)", "x, False"),
        ("torch.nn.functional.relu(input) = demo.k(input)", "F.relu(x)", "x, False"),
    ],
)
def test_spellings(engine, spelling, call, expected):
    before = f"{declared('')} spell {spelling}"
    text = "import mylib\n" + graph(f"t.use({call})")
    rule = "rule r allow unchecked { match demo.k(a, flag) rewrite t.saw([a, flag]) }"
    (output,) = engine.rewrite(f"{before} {rule}", text, stage="pre_grad").outputs
    assert output == (f"t.use(t.saw([{expected}]))" if expected else f"t.use({call})")


def test_a_wildcard_spelling_with_a_prefix(engine):
    before = "op demo::fast_sin(Tensor x) -> Tensor spell torch.fast.* = demo.fast_*"
    assert engine.matches("demo.fast_sin(a)", "torch.fast.sin(x)", before=before)


@pytest.mark.parametrize(
    ("pattern", "call"),
    [
        ("aten.sum(a, [1], True)", "torch.sum(input=x, axis=1, keepdims=True)"),
        ("aten.view(a, [2, 8])", "x.view(2, 8)"),
        ("aten.sin(a)", "torch.sin(x, out=None)"),
        ("aten.ones([2])", "torch.ones(2, requires_grad=False)"),
        ("python.normalize(a, 2, 1, ...)", "F.normalize(x)"),
        ("aten.slice(a, -1, None, 2)", "x[..., :2]"),
    ],
)
def test_liberties_of_python_calls(engine, pattern, call):
    assert engine.matches(pattern, call, stage="pre_grad")


def test_alias_sets_may_have_long_names(engine):
    before = "op demo::second(Tensor(a0!) a, Tensor(a1!) b) -> Tensor(a1!)"
    rules = f"""{before}
        rule r allow unchecked {{ match t.use(a) rewrite t.saw(a.dtype) }}"""
    inputs = 'x: "f32[4]", y: "i64[4]"'
    result = engine.rewrite(rules, "t.use(demo.second(x, y))", inputs=inputs, stage="pre_grad")
    assert result.outputs == ["t.saw(torch.int64)"]


@pytest.mark.parametrize(
    "pattern",
    ["(s := aten.sort(a))[0]", "(s := aten.sort(a) | aten.topk(a, _)).values"],
)
def test_a_name_for_a_call_has_its_named_results(engine, pattern):
    assert engine.bindings(pattern, "x.sort()[0]", "s.indices.dtype") == "torch.int64"
