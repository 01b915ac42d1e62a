"""Wrote pickles/, with this release's package, in this folder."""

import operator
import pickle
from pathlib import Path

import torch

import rewright
from rewright._options import _Chain

# A pickle holds absolute paths. This one leads to the current folder, wherever that is.
RULES = "/proc/self/cwd/rules"
PLAIN, PICKLED, LIB = f"{RULES}/plain.rw", f"{RULES}/pickled.rw", f"{RULES}/lib"
PARAMS = {"factor": 5.0, "kind": torch.float32, "place": torch.device("cpu"), "shape": [3]}
EXTERNS = {"accepts": rewright.Extern(operator.truth, "1")}

objects = {
    "plain": rewright.Pass(PLAIN, "pre_grad"),
    "settings": rewright.Pass(
        Path(PICKLED), "joint", mutation="precise", params=PARAMS, externs=EXTERNS, include=LIB
    ),
    "function": rewright.Pass(PICKLED, "post_grad", externs={"accepts": operator.truth}, include=[LIB]),
    "library": rewright.Pass([PLAIN, "std/identities.rw"], "post_grad"),
    "options": rewright.options(PLAIN, hooks="joint_custom_post_pass"),
    # What `options` gives on PyTorch 2.10 for a hook that is in use.
    "chain": _Chain([rewright.StaticAudit(), rewright.Pass(PLAIN, "post_grad")]),
    "pipeline": rewright.Pipeline(
        pre_grad=[rewright.Flatten("pair")],
        post_grad=[
            "freeze",
            rewright.Pass(PICKLED, "post_grad", params=PARAMS, externs=EXTERNS, include=LIB),
            PLAIN,
            rewright.CustomPass(torch.fx.Graph.eliminate_dead_code, "1"),
        ],
    ),
}
for name, value in objects.items():
    Path("pickles", f"{name}.pickle").write_bytes(pickle.dumps(value))
