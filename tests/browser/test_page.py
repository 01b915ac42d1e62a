"""The report's page, in Chromium."""

import html
import json
import re
import subprocess

import pytest
from layered import MARKUP, RULES, dump

BROWSER = [
    "chromium-headless-shell",
    "--no-sandbox",  # which root cannot have
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# Runs a test's script after the page's own, and leaves only the answer in the document.
PROBE = """<script>
const faults = [];
addEventListener("error", event => faults.push(event.message));
addEventListener("securitypolicyviolation", event => faults.push(event.blockedURI));
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(node => node.innerText.trim());
const table = () => all("tr").map(row => [...row.cells].map(cell => cell.innerText.trim()));
const follow = link => new Promise(done => { addEventListener("hashchange", done); link.click(); });
addEventListener("load", async () => {
  const answer = await (async () => { SCRIPT })().catch(error => faults.push(error.stack));
  document.documentElement.textContent = JSON.stringify({answer, faults});
});
</script>"""


@pytest.fixture
def look(tmp_path):
    def run(page, script, *flags):
        path = tmp_path / "page.html"
        path.write_text(page + PROBE.replace("SCRIPT", script), encoding="utf-8")
        command = [*BROWSER, f"--user-data-dir={tmp_path / 'profile'}", *flags]
        command += ["--virtual-time-budget=10000", "--dump-dom", path.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
        seen = json.loads(html.unescape(re.search(r"<html[^>]*>(.*)</html>", done.stdout)[1]))
        assert seen["faults"] == []
        return seen["answer"]

    return run


@pytest.fixture
def page_of(tool, tmp_path):
    def run(graphs, rules=RULES, rules_name="r.rw"):
        for name, text in {rules_name: rules, **graphs}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        command = [tool, "explain", "-r", rules_name, *graphs, "--html"]
        return subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")

    return run


def test_the_table_leads_to_the_odd_layer_and_to_each_rewrite(look, page_of):
    page = page_of({"a.py": dump(32, leaky=[17]), "b.py": dump(2, stage="joint")})
    seen = look(
        page,
        """
        const seen = {table: table()};
        await follow(all("td a")[0]);
        const [miss, rewrites] = all(".card");
        const diff = () => rewrites.querySelector(".diff").innerText.trim().split("\\n");
        seen.miss = miss.innerText;
        seen.marked = miss.querySelector("mark").innerText;
        seen.odd = texts(".chip.odd");
        seen.first = diff();
        [...rewrites.querySelectorAll("button")].at(-1).click();
        seen.last = diff();
        seen.boxes = [...rewrites.querySelectorAll("svg")].map(picture =>
          [...picture.querySelectorAll("text")].map(text => text.textContent));
        miss.querySelector("summary").click();
        await new Promise(done => setTimeout(done, 100));
        seen.blamed = miss.querySelector("svg .blamed text").textContent;
        return seen;
        """,
    )
    assert seen["table"][:3] == [
        ["Rule", "In all", "a.py", "b.py"],
        ["post_grad", "joint"],
        [
            "silu",
            "fired 33",
            "fired 31, in 31 of 32 layers (not blocks.17)\nrefused 1 (users)",
            "fired 2, in 2 of 2 layers",
        ],
    ]
    assert seen["table"][4] == ["unused", "never fired", "the graph has no aten.erf"]
    assert seen["miss"].startswith("refused at 1 place, in blocks.17")
    for text in ("match x * aten.sigmoid(x)", "h * h.sigmoid()", "model.py:7"):
        assert text in seen["miss"]
    assert (seen["marked"], seen["odd"], seen["blamed"]) == ("aten.sigmoid(x)", ["17"], "return")
    assert seen["first"] == [
        "- gate0 = aten.sigmoid(h0)",
        "- y1 = aten.mul.Tensor(h0, gate0)",
        "+ y1 = aten.silu.default(h0)",
    ]
    assert seen["last"][-1] == "+ y32 = aten.silu.default(h31)"
    assert seen["boxes"] == [["h31", "sigmoid", "mul"], ["h31", "silu"]]


def test_users_text_stays_text(look, page_of):
    rules = f"""rule silu {{ # {MARKUP}
        match x * aten.sigmoid(x) rewrite aten.silu(x) }}
        rule guarded {{ match aten.mm(x, w) where x.device.type == "{MARKUP}" rewrite x }}
    """
    text = dump(3, code=MARKUP + '"\\').replace("blocks", MARKUP)
    name = "<b>\"</script>'.py"
    page = page_of({name: text}, rules, '<i>"</script>.rw')
    seen = look(
        page,
        """
        for (const details of all("details")) details.open = true;
        return {ran: window.ran ?? null, made: all("img, i, main script").length, table: table(),
                model: texts(".model"), messages: texts(".message"), rules: texts(".source"),
                files: texts("details.rule > summary"), strips: texts(".strip")};
        """,
    )
    assert (seen["ran"], seen["made"]) == (None, 0)
    assert seen["table"][0][2] == name
    assert seen["files"][0].endswith('<i>"</script>.rw:1')
    assert MARKUP + '"\\' in seen["model"][0]
    assert all(MARKUP in seen[key][0] for key in ("messages", "rules", "strips"))


def test_it_is_light_or_dark_and_needs_nothing_else(look, page_of):
    page = page_of({"a.py": dump(2)})
    script = """
        const style = getComputedStyle(document.body);
        return [style.backgroundColor, style.color].map(color => +color.match(/\\d+/)[0]);
    """
    background, text = look(page, script)
    assert background > 200 > 60 > text
    background, text = look(page, script, "--blink-settings=preferredColorScheme=0")
    assert text > 200 > 60 > background
    assert re.findall(r"\w+://[^\"]*", page) == ["http://www.w3.org/2000/svg"]


def test_a_large_report_builds_only_what_is_opened(look, page_of):
    page = page_of({f"g{number}.py": dump(100, leaky=[number]) for number in range(30)})
    before, after, rewrites = look(
        page,
        """
        const before = all("main *").length;
        await follow(all("td a").at(-1));
        return [before, all("h3").length, all(".diff").length];
        """,
    )
    assert before < 500 and after == rewrites == 30


def test_processes_attempts_and_failures(look, page_of):
    """The labels are those that python/rewright/_report.py gives."""
    empty, _, line = page_of({"a.py": dump(2)}).rstrip().rpartition("\n")
    odd = page_of({"a.py": dump(2, leaky=[0])}).splitlines()[-1]

    def labelled(line, process, attempt=0):
        return line.replace("{", f'{{"process":"{process}","compilation":1,"attempt":{attempt},', 1)

    failure = '<script type="application/json">{"title":"f","stage":"joint","error":"why"}</script>'
    lines = [
        labelled(odd, "rank 10"),
        labelled(line, "rank 10", attempt=1),
        labelled(odd, "rank 1"),
        labelled(line, "rank 2"),
        failure,
        line[:200] + line,
    ]
    script = (
        "return [texts('.process'), texts('.failure'), table().filter(row => row[0] == 'silu')]"
    )
    processes, failures, rows = look("\n".join([empty, *lines]), script)
    assert processes == ["rank 1", "rank 2, rank 10"]
    assert [row[1] for row in rows] == ["fired 1", "fired 2"]
    assert failures[0] == "f · joint failed\nwhy" and "damaged" in failures[1]
    assert look(empty, "return texts('main')") == ["No graph has reached a pass."]
