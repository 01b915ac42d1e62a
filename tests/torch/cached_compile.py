"""A fresh process for test_compile_caches.py: prints what the caches did for each stage."""

import argparse
import json

import torch
from torch._dynamo.utils import counters

import rewright

HOOKS = {
    "pre_grad": "pre_grad_custom_pass",
    "joint": "joint_custom_pre_pass",
    "post_grad": "post_grad_custom_pre_pass",
}


def program(x, y):
    # Inductor calls a library for this, so there is no kernel to compile.
    return torch.mm(x, y)


def compile_once(path, stage, ask):
    torch.compiler.reset()
    counters.clear()
    p = rewright.Pass(path, stage, externs={"ask": ask})
    result = torch.compile(program, options={HOOKS[stage]: p})(torch.eye(2) * 2, torch.eye(2) * 3)
    events = [e for e in ("hit", "miss", "bypass") if counters["inductor"][f"fxgraph_cache_{e}"]]
    return {"cache": events, "ran": bool(p.fired), "result": result[0, 0].item()}


def yes():
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rules")
    parser.add_argument("--engine-key")
    parser.add_argument("--no-identity", action="store_true")
    options = parser.parse_args()
    if options.engine_key:
        rewright._native.ENGINE_KEY = options.engine_key
    extern = yes if options.no_identity else rewright.Extern(yes, "1")
    print(json.dumps({stage: compile_once(options.rules, stage, extern) for stage in HOOKS}))
