"""The TextMate grammar agrees with the lexer and the compiler."""

import json
import re

import pytest
from language import ROOT, STAGES

GRAMMAR = json.loads((ROOT / "editors" / "rw.tmLanguage.json").read_text())
RULES = GRAMMAR["repository"]


def words(*names):
    return {
        w for name in names for w in re.search(r"\(([\w|]+)\)", RULES[name]["match"])[1].split("|")
    }


def scopes(line):
    """The coloured pieces of a line, with their rules: the earliest match wins, then the first."""
    rules = [include["include"][1:] for include in GRAMMAR["patterns"]]
    patterns = {name: RULES[name].get("match") or RULES[name]["begin"] + r".*?\1" for name in rules}
    pieces, at = {}, 0
    while found := [
        (m, name) for name in rules if (m := re.compile(patterns[name]).search(line, at))
    ]:
        match, name = min(found, key=lambda pair: pair[0].start())
        pieces[match[0].strip()], at = name, match.end()
    return pieces


def test_the_keywords_are_the_lexers():
    lexer = (ROOT / "grammar" / "rule_lexer.re").read_text()
    keywords = set(re.findall(r'"([a-z]+)" +\{ return token', lexer))
    assert words("declaration-keyword", "statement-keyword", "operator-keyword") == keywords


@pytest.mark.parametrize(
    ("name", "rules"),
    [("op-clause", "op t::f { wrong x }"), ("stage", "rule r in wrong { match t.f(a) rewrite a }")],
)
def test_the_words_are_those_that_an_error_offers(engine, name, rules):
    assert words(name) == set(re.search(r"\((.*)\)", engine.fault(rules).message)[1].split(", "))


def test_a_line_is_coloured():
    line = f'rule r in {STAGES[1]} {{ match aten.where(c, 1e-5, _) rewrite f(priority="#") }} # if'
    assert scopes(line) == {
        "rule r": "definition",
        "in": "operator-keyword",
        STAGES[1]: "stage",
        "match": "statement-keyword",
        "aten.where": "op",
        "1e-5": "number",
        "_": "constant",
        "rewrite": "statement-keyword",
        "f": "call",
        "=": "operator",
        '"#"': "string",
        "# if": "comment",
    }
