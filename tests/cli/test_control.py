"""Turning rules off, phases, and rules for inference."""

import json
import subprocess

import pytest

TWICE = "rule twice { match -(-x) rewrite x }\n"
GRAPH = """def forward(self, x: "f32[4]"):
    return (x.neg().neg().sin(), x.sqrt().reciprocal(), x.abs().abs())
"""
MINE = 'import "std/norms"\nrule fuse_rsqrt { match aten.abs(aten.abs(x)) rewrite aten.abs(x) }\n'


@pytest.fixture
def run(tool, tmp_path):
    def run(command, rules, *flags, graph=GRAPH):
        (tmp_path / "r.rw").write_text(rules)
        (tmp_path / "g.py").write_text(graph)
        words = ["r.rw"]
        if command in ("opt", "explain"):
            words = ["-r", "r.rw", "g.py", "--stage", "pre_grad"]
        return subprocess.run(
            [tool, command, *words, *flags], cwd=tmp_path, capture_output=True, text=True
        )

    return run


@pytest.fixture
def stats(run):
    def stats(rules, *flags, **more):
        done = run("opt", rules, "-o", "/dev/null", "--stats", "-", *flags, **more)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return stats


def miss_kinds(done, name):
    (rule,) = (each for each in json.loads(done.stdout)["rules"] if each["name"] == name)
    return [reason["kind"] for miss in rule["misses"] for reason in miss["reasons"]]


def test_a_rule_is_disabled_by_a_file_or_a_flag(stats, run):
    assert stats(TWICE)["fired"] == {"twice": 1}
    assert stats(f"disable twice\n{TWICE}")["fired"] == {}
    assert stats(TWICE, "--disable", "twice")["fired"] == {}
    assert miss_kinds(run("explain", TWICE, "--disable=twice", "--json"), "twice") == ["disabled"]


def test_a_name_means_every_rule_that_has_it_and_std_only_the_librarys(run, stats):
    assert stats(MINE)["fired"] == {"fuse_rsqrt": 2}
    assert stats(MINE + "disable fuse_rsqrt")["fired"] == {}
    replaced = run("opt", MINE + "disable std.fuse_rsqrt").stdout
    assert ("rsqrt" in replaced, replaced.count("aten.abs")) == (False, 1)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("disable twice, twise", "r.rw:2:16: error: there is no rule 'twise' to disable; did you"),
        ("disable std.twice", "there is no rule 'std.twice' to disable\n"),
        ("rule r for training { match -x rewrite x }", "'training' is no purpose of a rule"),
        ("rule r phase 1 phase 2 { match -x rewrite x }", "already has `phase`"),
    ],
)
def test_faults(run, text, error):
    done = run("check", TWICE + text)
    assert (done.returncode, error in done.stderr) == (1, True), done.stderr


def test_the_new_words_are_still_names(stats):
    rules = """
        def inference(disable) = disable
        op demo::disable(Tensor phase) -> Tensor disable
        rule disable phase 1 for inference { match -(-phase) rewrite inference(phase) }
        rule phase { match aten.abs(aten.abs(disable)) rewrite aten.abs(disable) }
        disable phase
    """
    assert stats(rules, "--inference")["fired"] == {"disable": 1}


def test_each_setting_is_in_the_caches_key(stats):
    rules = TWICE.replace("twice", "twice for inference")
    runs = [(), ("--inference",), ("--inference", "--disable", "twice"), ("--inference",)]
    seen = [stats(rules, "--cache", "cache", *flags) for flags in runs]
    assert [each["cache"] for each in seen] == ["miss", "miss", "miss", "hit"]
    assert [len(each["fired"]) for each in seen] == [0, 1, 0, 1]


def test_an_earlier_phase_settles_before_a_later_one_starts(stats):
    rules = """
        rule canon %s { match aten.reciprocal(aten.sqrt(x)) rewrite aten.rsqrt(x) }
        rule big priority 1 { match aten.neg(aten.rsqrt(x)) rewrite aten.cos(x) }
        rule small { match aten.neg(x) rewrite aten.sin(x) }
    """
    graph = 'def forward(self, x: "f32[4]"):\n    return (x.sqrt().reciprocal().neg(),)\n'
    assert stats(rules % "", graph=graph)["fired"] == {"canon": 1, "small": 1}
    assert stats(rules % "phase -1", graph=graph)["fired"] == {"canon": 1, "big": 1}


def test_rules_of_different_phases_neither_loop_nor_shadow(run, stats):
    rules = """
        rule back phase 7 { match aten.cos(x) rewrite aten.sin(x) }
        rule again phase 9 { match aten.sin(x) rewrite aten.tan(x) }
        rule there phase 2 { match aten.sin(x) rewrite aten.cos(x) }
        rule late phase 3 { match aten.tan(x) rewrite aten.exp(x) }
    """
    assert run("check", rules, "--strict").stderr == ""
    assert stats(rules)["fired"] == {"there": 1, "back": 1, "again": 1}
    assert miss_kinds(run("explain", rules, "--json"), "late") == ["phase"]


def test_a_rule_for_inference(run):
    rules = TWICE.replace("twice", "twice for inference")
    assert miss_kinds(run("explain", rules, "--json"), "twice") == ["inference"]
    rules += f'test "training" {{ graph """{GRAPH}""" expect twice fires 0 }}'
    rules += f'test "serving" {{ with inference graph """{GRAPH}""" expect twice fires 1 }}'
    assert run("test", rules).stdout == "r.rw: 2 passed, 0 failed\n"
    loop = "rule r for inference { match aten.sin(x) rewrite aten.sin(-x) }"
    assert "a loop that never ends" in run("check", loop).stderr


def test_nothing_needs_a_gradient_in_inference(stats):
    rules = """
        rule saves { match aten.clamp(x, min=0) rewrite aten.relu(x) }
        rule asks { match aten.sin(x) where not x.requires_grad rewrite aten.cos(x) }
    """
    graph = 'def forward(self, x: "f32[4]"):\n    return (x.sin(), x.clamp(min=0).add_(1))\n'
    assert stats(rules, graph=graph)["refused"] == {"guard": 1, "autograd": 1}
    assert stats(rules, "--inference", graph=graph)["fired"] == {"saves": 1, "asks": 1}
