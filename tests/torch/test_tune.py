"""`rewright.tune`. Time passes only in the op `wait`, so nothing here depends on the machine."""

import json
import pickle
import random
from types import SimpleNamespace

import pytest
import torch
from trials import compiled, options_of  # noqa: F401

import rewright
from rewright._trial import timing, workload


class Clock:
    """Each reading is late by a random amount, which is now and then far more than a step takes."""

    def __init__(self):
        self.now = 0.0
        self._random = random.Random(0)

    def read(self):
        self.now += self._random.expovariate(1) + 300 * (self._random.random() < 0.05)
        return self.now


clocks = [Clock()]


@torch.library.custom_op("test_tune::wait", mutates_args=())
def wait(x: torch.Tensor, ticks: int) -> torch.Tensor:
    clocks[0].now += ticks
    return x.clone()


wait.register_fake(lambda x, ticks: torch.empty_like(x))


@pytest.fixture(autouse=True)
def clock(monkeypatch, compiled):  # noqa: F811
    clocks[0] = Clock()
    fake = SimpleNamespace(perf_counter=clocks[0].read, monotonic=lambda: 0)
    monkeypatch.setattr(timing, "time", fake)
    monkeypatch.setattr(workload, "time", fake)
    monkeypatch.setattr(timing, "_MOST_LAPS", 3)


def change(name, old, new, stage="pre_grad"):
    call = "test_tune.wait(x, {})".format
    return f"rule {name} in {stage} {{ match {call(old)} rewrite {call(new)} }}"


def model(x):
    return wait(wait(wait(x, 100), 101), 102).neg().neg()


def tune(*rules, **settings):
    return rewright.tune(model, (torch.ones(3),), options=options_of(*rules, **settings))


def identities(options):
    return {hook: each.uuid() for hook, each in options.items()}


def test_a_loser_is_turned_off_and_a_winner_kept():
    rules = [change("helps", 100, 1), change("slows", 101, 500), change("idle", 7, 8)]
    rules.append(change("unwanted", 102, 2))
    options = options_of(*rules, disable="unwanted")
    tuned = rewright.tune(model, (torch.ones(3),), options=options | {"max_autotune": False})
    assert tuned.disabled == ["slows", "unwanted"]
    assert sorted(line.split()[:2] for line in str(tuned).split("\n")[1:]) == [
        ["helps", "kept"],
        ["slows", "off"],
    ]
    torch.compile(model, options=tuned)(torch.ones(3))
    assert tuned["pre_grad_custom_pass"].fired == {"helps": 1}
    assert tuned.pop("max_autotune") is False

    assert identities(tuned) != identities(options)
    assert identities(pickle.loads(pickle.dumps(tuned))) == identities(tuned)
    saved = json.dumps(tuned.disabled)
    assert identities(options_of(*rules, disable=json.loads(saved))) == identities(tuned)


def test_a_difference_within_noise_changes_nothing():
    options = options_of(change("slightly", 100, 104), change("equal", 101, 99))
    tuned = rewright.tune(model, (torch.ones(3),), options=options)
    assert tuned == options
    assert "within noise" in str(tuned)


def test_a_rule_that_inductor_would_make_up_for_is_not_timed():
    rule = "rule anyway in pre_grad { match aten.clone(x) rewrite x }"
    tuned = rewright.tune(lambda x: x.clone().sin(), (torch.ones(3),), options=options_of(rule))
    assert str(tuned).endswith("the same code")


def test_of_a_chain_only_the_link_that_loses_goes():
    tuned = tune(change("helps", 100, 1), change("spoils", 1, 500, "post_grad"))
    assert tuned.disabled == ["spoils"]


def test_a_loser_that_takes_anothers_place_goes_too():
    assert tune(change("one", 100, 500), change("other", 100, 501)).disabled == ["one", "other"]


def test_a_large_loss_does_not_hide_a_small_one():
    rules = change("large", 100, 50000), change("small", 101, 300, "post_grad")
    assert tune(*rules).disabled == ["large", "small"]


def test_files_that_changed_meanwhile_are_not_taken(rules):
    options = rewright.options(rules(change("slows", 101, 500), "mine.rw"))
    rules(change("slows", 101, 600), "mine.rw")
    with pytest.raises(rewright.Error, match="have changed since"):
        rewright.tune(model, (torch.ones(3),), options=options)


def test_the_speedup_of_compare():
    result = rewright.compare(model, (torch.ones(3),), options=options_of(change("helps", 100, 0)))
    assert result.speedup == pytest.approx(303 / 203, rel=0.02)
