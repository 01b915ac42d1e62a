"""Imports, params and externs."""

import subprocess

import pytest

TO_G = "rule to_g { match t.f(a) rewrite t.g(a) }"
TO_H = "rule to_h { match t.f(a) rewrite t.h(a) }"


def test_an_import_is_beside_the_file_then_on_the_path(engine):
    engine.write("first/lib.rw", TO_G)
    engine.write("second/lib.rw", TO_H)
    rules = 'import "lib.rw"'
    assert engine.rewrite(rules, "t.f(x)", "-I", "first", "-I", "second").fired == {"to_g": 1}
    assert engine.rewrite(rules, "t.f(x)", "-Isecond", "-Ifirst").fired == {"to_h": 1}
    engine.write("lib.rw", TO_H)
    assert engine.rewrite(rules, "t.f(x)", "-I", "first").fired == {"to_h": 1}


def test_an_import_is_relative_to_the_file_that_has_it(engine):
    engine.write("sub/outer.rw", 'import "inner.rw"')
    engine.write("sub/inner.rw", TO_G)
    engine.write("inner.rw", TO_H)
    assert engine.rewrite('import "sub/outer.rw"', "t.f(x)").fired == {"to_g": 1}


def test_a_file_is_read_once(engine):
    engine.write("lib.rw", TO_G)
    engine.write("sub/other.rw", 'import "../lib.rw"')
    rules = 'import "lib.rw" import "sub/other.rw" import "./lib.rw"'
    assert engine.rewrite(rules, "t.f(x)", "-r", "lib.rw").fired == {"to_g": 1}


def test_the_library_is_built_in(engine):
    assert engine.rewrite('import "std/identities.rw"', "t.f(1 * x)").outputs == ["t.f(x)"]


def test_declarations_come_in_any_order(engine):
    rules = """
        rule r { match inner(a) where wide(a) rewrite demo.k(a) }
        pattern inner(a) = t.f(a)
        def wide(a) = a.shape[-1] >= least
        param least: int = half * 2
        param half: int = 2
        op demo::k(Tensor x) -> Tensor { returns like(x) }
    """
    assert engine.rewrite(rules, "t.f(x)").outputs == ["demo.k(x)"]
    assert engine.rewrite(rules, "t.f(x)", "-Dhalf=3").fired == {}


def test_an_import_cycle_is_shown(engine):
    engine.write("a.rw", 'import "b.rw"')
    engine.write("b.rw", '\nimport "a.rw"')
    fault = engine.fault('import "a.rw"')
    assert (fault.file, fault.line) == ("b.rw", 2)
    assert "a.rw -> b.rw -> a.rw" in fault.message


def test_a_fault_names_the_imported_file(engine):
    engine.write("sub/lib.rw", "\n\nrule r { match t.f(a) rewrite b }")
    fault = engine.fault('import "sub/lib.rw"')
    assert (fault.file, fault.line, fault.text) == ("sub/lib.rw", 3, "b }")


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ("int = 64", None, "64"),
        ("int = 64", "-3", "-3"),
        ("int", "7", "7"),
        ("float = 1", None, "1.0"),
        ("float = 1", "1e-5", "1e-05"),
        ("float = 1", "2", "2.0"),
        ("float = 1", "-inf", "-inf"),
        ("bool = False", "True", "True"),
        ("bool = False", "true", "True"),
        ("bool = True", "0", "False"),
        ('str = "a"', "tp:0", "'tp:0'"),
        ('str = "a"', "12", "'12'"),
        ('str = "a"', "", "''"),
        ('str = "a"', "it's=\\", '"it\'s=\\\\"'),
        ("int[] = [1]", "[64, 128]", "[64, 128]"),
        ("list[int] = [1]", None, "[1]"),
        ("ScalarType = torch.float16", "torch.bfloat16", "torch.bfloat16"),
        ("dtype = torch.float16", "torch.bfloat16", "torch.bfloat16"),
        ("int? = None", "3", "3"),
    ],
)
def test_a_param_is_set_from_the_command_line(engine, declared, given, expected):
    options = [] if given is None else ["-D", f"p={given}"]
    found = engine.bindings("t.f(a)", "t.f(x)", "p", *options, before=f"param p: {declared}")
    assert found == expected


def test_a_param_in_a_pattern_is_its_value(engine):
    before = "param k: int = 2"
    assert engine.matches("a * k", "x * 2", before=before)
    assert not engine.matches("a * k", "x * 3", before=before)
    assert engine.matches("a * k", "x * 3", "-Dk=3", before=before)
    assert engine.matches("a * (k + 1)", "x * 3", before=before)


@pytest.mark.parametrize(
    ("rules", "setting", "words"),
    [
        ("param width: int = 1", "width=1.5", ["width", "int"]),
        ("param width: int = 1", "width=wide", ["width"]),
        ("param width: int = 1", "widht=2", ["widht", "did you mean 'width'"]),
        ("param width: int\nparam other: int = 1", "other=2", ["width", "no default"]),
    ],
)
def test_a_bad_setting_is_an_error(engine, rules, setting, words):
    done = engine.run(rules, "t.f(x)", "-D", setting)
    assert done.returncode == 1
    assert all(word in done.stderr for word in words), done.stderr


def test_an_extern_without_a_host_proves_nothing_and_says_so(engine):
    rules = """
        extern supports(layer: str) -> bool
        rule yes { match t.f(a) where supports("a") rewrite t.g(a) }
        rule no { match t.f(a) where not supports("a") rewrite t.h(a) }
    """
    result = engine.rewrite(rules, "t.f(x)")
    assert result.fired == {}
    assert "supports" in result.messages


def test_the_library_sees_no_name_of_its_user(engine):
    rules = """
        import "std/identities.rw"
        param x: int = 7
        def len(_items) = 0
    """
    assert engine.rewrite(rules, "aten.sin(x * 1)").outputs == ["aten.sin(x)"]


def test_rules_in_a_markdown_fence(engine):
    rules = "```rw\nrule r { match t.f(a) rewrite -a }\n```\n"
    assert engine.rewrite(rules, "t.f(x)").fired == {"r": 1}


@pytest.mark.parametrize(
    ("kind", "text", "shown"),
    [("dtype?", "float16", "torch.float16"), ("str?", "1", "'1'"), ("str?", "None", "None")],
)
def test_an_optional_param_is_set_as_its_type_is(engine, kind, text, shown):
    before = f"param p: {kind}"
    assert engine.bindings("t.f(_)", "t.f(x)", "p", "-D", f"p={text}", before=before) == shown


def test_a_rule_may_have_the_name_of_one_in_the_library(engine):
    rules = 'import "std/identities"\nrule drop_mul_one { match t.f(a) rewrite t.g(a) }'
    result = engine.rewrite(rules, "t.f(x * 1)")
    assert (result.outputs, result.fired) == (["t.g(x)"], {"drop_mul_one": 2})
    assert "already defined" in engine.fault(f"{TO_G}\n{TO_G}").message


def test_a_test_means_the_rule_on_its_own_side_of_the_library(tool, engine):
    engine.write(
        "mine.rw",
        '''
        import "std/identities"
        rule drop_mul_one { match aten.abs(aten.abs(a)) rewrite aten.abs(a) }
        test "counts mine alone" {
            graph """
            def forward(self, x: "f32[4]"):
                return (x.abs().abs().sin(), (x * 1 * 1).sin())
            """
            expect drop_mul_one fires 1
        }
        ''',
    )
    subprocess.run([tool, "test", engine.folder / "mine.rw"], check=True, capture_output=True)
