"""The manual's rule files compile and pass their tests, and its links lead somewhere."""

import re
import subprocess
import textwrap

import pytest
from language import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def examples():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for block in FENCE.finditer(text):
            if block[2] == "rw":
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(textwrap.dedent(block[3]), id=f"{page.name}:{line}")


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("rules", list(examples()))
def test_an_example_compiles_and_passes_its_tests(tool, tmp_path, rules):
    path = tmp_path / "example.rw"
    path.write_text(rules, encoding="utf-8")
    for command in ("check", "test"):
        done = subprocess.run([tool, command, path], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
    tests = len(re.findall(r'(?m)^test "', rules))
    assert (f"{tests} passed" if tests else "no tests") in done.stdout


def test_the_readme_and_the_reference_have_examples():
    assert {"README.md", "language.md"} <= {example.id.split(":")[0] for example in examples()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", without_code):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
