"""PyTorch's caches, across fresh processes that share one folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch

MAIN = """
    import "library.rw"
    extern ask() -> bool
    rule r once { match aten.mm(x, y) where ask() rewrite aten.mm(first(x, y), x) }
"""
STAGES = ("pre_grad", "joint", "post_grad")
# Earlier versions look in the cache only after the pre-grad pass.
SKIPS_PRE_GRAD = hasattr(torch._inductor.config, "pre_grad_pass_timing")


def test_caches_follow_the_meaning_of_the_rules(rules, tmp_path):
    environment = {
        **os.environ,
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    path = rules(MAIN, "main.rw")

    def run(*arguments):
        command = [sys.executable, Path(__file__).with_name("cached_compile.py"), path, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def expected(cache, result):
        always_runs = () if SKIPS_PRE_GRAD else ("pre_grad",)
        return {
            stage: {
                "cache": [cache],
                "ran": cache != "hit" or stage in always_runs,
                "result": result,
            }
            for stage in STAGES
        }

    rules("def first(x, y) = x", "library.rw")
    assert run() == expected("miss", 4)
    assert run() == expected("hit", 4)

    rules("# A comment.\n" + MAIN, "main.rw")
    assert run() == expected("hit", 4)

    rules("def first(x, y) = y", "library.rw")
    assert run() == expected("miss", 6)

    rules(MAIN.replace("first(x, y), x", "first(x, y), y"), "main.rw")
    assert run() == expected("miss", 9)
    assert run("--engine-key", "another") == expected("miss", 9)

    # With no identity, a pre-grad pass runs before the caches, which then see its result.
    report = run("--no-identity")
    assert report.pop("pre_grad")["ran"]
    assert report == {stage: expected("bypass", 9)[stage] for stage in STAGES[1:]}
