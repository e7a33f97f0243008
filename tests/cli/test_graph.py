import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>\"'&amp;`${x}`%s\x1b[2J\x9b\u202e\n"


def tensor(size, *placements):
    return {"size": size, "dtype": "float32", "placements": list(placements)}


def mlp(layers=3, stack="layers"):
    """Each layer's product is partial over tp until its norm, and the batch ends gathered."""
    inputs, nodes, last = {"x": tensor([64, 32], "S(0)", "R")}, [], "x"

    def add(op, module, *args):
        name = f"{op}#{len(nodes)}"
        args = [{"ref": arg} for arg in args]
        nodes.append({"name": name, "op": f"aten.{op}", "args": args})
        nodes[-1] |= {"module": module, "phase": "forward"}
        return name

    for i in range(layers):
        up, down = f"{stack}.{i}.mlp.0", f"{stack}.{i}.mlp.1"
        inputs[f"{up}.weight"] = tensor([32, 4096], "R", "S(1)")
        inputs[f"{down}.weight"] = tensor([4096, 32], "R", "S(0)")
        last = add("mm.default", up, last, f"{up}.weight")
        last = add("mm.default", down, last, f"{down}.weight")
        last = add("neg.default", down, last)
        last = add("alias.default", f"{stack}.{i}.norm", last)
        nodes[-1]["args"][0]["placements"] = ["S(0)", "R"]
    return {
        "meshes": [{"shape": [2, 4], "names": ["dp", "tp"], "device": "cuda"}],
        "inputs": inputs,
        "nodes": nodes,
        "outputs": [{"ref": last, "name": "logits", "placements": ["R", "R"]}],
    }


def rows(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


@pytest.fixture
def run(shardprop, tmp_path):
    def run(graph, *flags, status=0):
        (tmp_path / "model.json").write_text(graph if isinstance(graph, str) else json.dumps(graph))
        done = shardprop("graph", "model.json", *flags, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def plans(run):
    def plans(graph, *flags, status=0):
        lines = run(graph, "--json", *flags, status=status).stdout.splitlines()
        return [json.loads(line) for line in lines]

    return plans


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], {}
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self.inside = dict(attributes).get("id", tag)

    def handle_data(self, text):
        if self.tags:
            self.texts[self.inside] = self.texts.get(self.inside, "") + text


def test_the_summary_groups_layers_and_says_why(run):
    text = run(mlp()).stdout
    assert text.startswith("model.json: 12 ops on 7 inputs\n")
    for row in ["ranks", "8"], ["all_reduce", "3"], ["all_gather", "1"]:
        assert row in rows(text)
    assert ["bytes over tp", "12 KiB"] in rows(text)
    costliest = rows(text.split("where and why\n")[1])
    assert costliest[0][2:] == [
        *("3", "12 KiB", "all_reduce over tp of float32[64,32] in layers.*.norm (forward)")
    ]
    assert costliest[1:3] == [
        ["the plan asks for it as S(0),R, but it is S(0),P(sum)"],
        ["partial since mm in layers.*.mlp.1"],
    ]
    assert costliest[4:6] == [
        ["logits must end as R,R, but it is S(0),R"],
        ["sharded since the input x"],
    ]
    assert "estimates of DTensor's cost model" in text


def test_a_collective_that_an_op_forces_names_the_argument(plans):
    graph = {
        "meshes": [{"shape": [4]}],
        "inputs": {"a": tensor([8, 8], "S(1)"), "b": tensor([8, 8], "P(max)")},
        "nodes": [
            {
                "name": "y",
                "op": "aten.cat.default",
                "kwargs": {"tensors": [{"ref": "a"}, {"ref": "b"}]},
            }
        ],
    }
    (group,) = plans(graph)[0]["groups"]
    assert group["why"] == "cat needs tensors[1] as S(1), but it is P(max)"
    assert (group["over"], group["origin"]) == ("mesh dimension 0", "partial since the input b")


def test_the_groups_add_up_to_the_totals(plans, daemon):
    (plan,) = plans(mlp(12))
    assert plans(mlp(12), "--socket", daemon.socket) == [plan]
    groups, totals = plan["groups"], plan["totals"]
    assert len(plan["nodes"]) == 48
    assert {group["kind"]: group["count"] for group in groups} == totals["collectives"]
    assert {group["over"]: group["bytes"] for group in groups} == plan["bytes_over"]
    assert list(plan["bytes_over"].values()) == totals["mesh_bytes"][0]
    assert sum(group["time_us"] for group in groups) == pytest.approx(totals["time_us"])
    assert [group["steps"] for group in groups] == [list(range(3, 48, 4)), [48]]


@pytest.mark.parametrize(
    ("written", "shape"),
    [("tp=2,dp=8", [8, 2]), ("tp=8", [2, 8]), ("8x2", [8, 2]), ("8,2", [8, 2])],
)
def test_a_mesh_matches_by_name_or_by_order(plans, written, shape):
    resized = mlp()
    resized["meshes"][0]["shape"] = shape
    assert plans(mlp(), "--mesh", written) == plans(resized)


def test_names_go_in_order_to_a_mesh_that_has_none(plans):
    unnamed = mlp() | {"meshes": [{"shape": [1, 1], "device": "cuda"}]}
    assert plans(unnamed, "--mesh", "dp=2,tp=4") == plans(mlp())


def test_hosts_change_the_estimate(plans):
    (near,), (far,) = plans(mlp()), plans(mlp(), "--devices-per-host", "2")
    assert far["totals"]["time_us"] > near["totals"]["time_us"]


def test_meshes_stand_side_by_side_and_one_failure_hides_no_other(run, plans, tmp_path):
    flags = [f"--mesh={mesh}" for mesh in ["2x4", "pp=2", "8", "8x1", "65536x65536"]]
    done = run(mlp(), *flags, "--html", "page.html", status=1)
    assert ["all_reduce", "3", "failed", "failed", "0", "failed"] in rows(done.stdout)
    assert "costliest collectives on dp=8,tp=1" in done.stdout
    causes = ["on pp=2: .* no dimension 'pp'", "on 8: .* a 2-D mesh", r"2\^31 devices"]
    assert all(map(re.search, causes, done.stderr.splitlines()))
    failed = [False, True, True, False, True]
    assert ["error" in plan for plan in plans(mlp(), *flags, status=1)] == failed
    data = json.loads(Page((tmp_path / "page.html").read_text()).texts["data"])
    assert ["error" in plan for plan in data["plans"]] == failed


def test_a_graph_as_people_write_it(plans):
    written = """\ufeff# a comment
{"meshes": [{"shape": [4]}],
"inputs": {"x": {"size": [8, 8], "dtype": "torch.float", "placements": ["Shard(0)"]}},
"nodes": [
{"name": "y", "op": "sum", "args": [{"ref": "x"}, [0]], "kwargs": {"dtype": "fp64"}},
{"name": "z", "op": "aten::add", "args": [{"ref": "y"}, Infinity]},
],
"outputs": [{"ref": "z", "placements": ["Replicate()"]}]}
"""
    (plan,) = plans(written)
    assert plan["nodes"][1]["outputs"][0]["dtype"] == "float64"
    assert plan["outputs"][0]["placements"] == ["R"]
    assert sum(plan["totals"]["collectives"].values()) >= 1


@pytest.mark.parametrize("nodes", [[], [{"name": "y", "op": "aten.neg", "args": [{"ref": "x"}]}]])
def test_a_graph_without_a_mesh_has_only_memory(run, nodes):
    graph = {"inputs": {"x": {"size": [256], "dtype": "float32"}}, "nodes": nodes}
    text = run(graph, "--html", "page.html").stdout
    assert ["peak memory of a rank", f"{1 + len(nodes)} KiB"] in rows(text)
    assert "No collectives" in text


def with_node(**fields):
    graph = mlp(1)
    graph["nodes"][2] |= fields
    return graph


@pytest.mark.parametrize(
    ("graph", "flags", "status", "cause"),
    [
        ("", [], 1, "holds no graph"),
        ('{"nodes": [\n1 2]}', [], 1, "line 2: not valid JSON"),
        (json.dumps(mlp())[:-9], [], 1, "cut short"),
        ('{"nodes": []}\n{"nodes": []}', [], 1, "line 2: more follows the graph"),
        ({"op": "aten.mm"}, [], 1, "`shardprop explain`"),
        ({"nodes": 3}, [], 1, 'a list of "nodes"'),
        ({"nodes": [3, None, {}], "outputs": [[]], "inputs": 3}, [], 1, "inputs"),
        ({"nodes": [], "inputs": {"x": {"shape": [2]}}}, [], 1, "inputs.x .* did you mean 'size'"),
        (with_node(args=[{"ref": "missing"}]), [], 1, "neg.default#2.*missing"),
        (with_node(op="aten.mm.default"), [], 1, "neg.default#2.*mat2"),
        (mlp(), ["--mesh", "2xx4"], 2, "not like dp=2,tp=4 or 2x4"),
        (mlp(), ["--html", "./model.json"], 2, "would write over ./model.json"),
        (mlp(), ["--html", "no/page.html"], 1, "cannot write no/page.html: No such file"),
        (mlp(), ["--html", "/dev/full"], 1, "cannot write /dev/full: No space"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_errors_name_their_cause(run, graph, flags, status, cause):
    assert re.search(cause, run(graph, *flags, status=status).stderr)


def hostile_graph():
    graph = mlp(stack=HOSTILE)
    graph["meshes"][0]["names"] = ["__proto__", HOSTILE]
    graph["outputs"][0]["name"] = graph["nodes"][0]["phase"] = HOSTILE
    return graph


def test_names_cannot_steer_the_terminal(run):
    broken = with_node(name=HOSTILE, args=[])
    for text in (
        run(hostile_graph()).stdout,
        run(hostile_graph(), "--json").stdout,
        run(broken, status=1).stderr,
    ):
        assert text.replace("\n", "").isprintable()
        assert "</script><!--" in text


def test_a_typo_in_a_node_gets_its_line(run):
    nodes = ",\n".join(map(json.dumps, mlp()["nodes"])).replace('"neg.default#6"', "neg")
    assert (
        "line 8: not valid JSON: invalid token" in run(f'{{"nodes": [\n{nodes}]}}', status=1).stderr
    )


def test_the_page_is_self_contained_and_names_stay_text(run, tmp_path):
    pages = []
    for graph in mlp(), hostile_graph():
        run(graph, "--html", "page.html")
        pages.append(Page((tmp_path / "page.html").read_text()))
    plain, page = pages
    assert (page.tags, page.attributes) == (plain.tags, plain.attributes)
    assert f"{HOSTILE}.2.norm" in json.loads(page.texts["data"])["pool"]
    assert not {"src", "href"} & {name for name, _ in page.attributes}
    assert any(value and "default-src 'none'" in value for _, value in page.attributes)
    assert not re.search(r"url\(|@import", page.texts["style"])
    assert not re.search(r"HTML\b|document\.write|eval\(", page.texts["script"])


@pytest.mark.parametrize(
    "content", [json.dumps(mlp()), "<!DOCTYPE html>\n<title>mine</title>"], ids=["graph", "html"]
)
def test_the_page_replaces_no_other_file(run, tmp_path, content):
    (tmp_path / "other").write_text(content)
    assert "would write over other" in run(mlp(), "--html", "other", status=2).stderr
    assert (tmp_path / "other").read_text() == content


def test_an_earlier_page_lasts_until_there_is_a_plan(run, tmp_path):
    run(mlp(), "--html", "page.html")
    earlier = (tmp_path / "page.html").read_text()
    run(mlp(), "--html", "page.html", "--mesh", "8", status=1)
    assert (tmp_path / "page.html").read_text() == earlier


def test_the_page_holds_each_kind_of_op_once(run, tmp_path):
    run(mlp(500), "--mesh", "2x4", "--mesh", "4x2", "--html", "page.html")
    data = json.loads(Page((tmp_path / "page.html").read_text()).texts["data"])
    assert len(data["steps"]) == 2001
    assert [len(set(plan["signatures"])) for plan in data["plans"]] == [5, 5]
    assert [max(plan["live"]) for plan in data["plans"]] == [
        plan["totals"]["peak_bytes"] for plan in data["plans"]
    ]


USE_THE_PAGE = """<script>
const seen = {}, all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((found) => found.textContent);
seen.groups = texts("#groups .link");
seen.failed = texts(".card.failed b");
all("#groups .clickable")[1].click();
seen.marked = texts(".marked b");
byId("search").value = "2.norm alias";
byId("search").dispatchEvent(new Event("input"));
seen.found = texts("#ops .move .kind");
const box = all("svg")[0].getBoundingClientRect();
const inside = {clientX: box.left + 70, clientY: box.top + 50};
all("svg")[0].dispatchEvent(new PointerEvent("pointermove", inside));
seen.tip = texts("#tip b");
all("button.card")[1].click();
seen.other = texts("#groups .kind");
seen.images = all("img").length;
document.body.append(Object.assign(element("pre", JSON.stringify(seen)), {id: "seen"}));
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_works_in_a_browser(run, tmp_path):
    run(hostile_graph(), "--mesh=2x4", "--mesh=8x1", "--mesh=8", "--html", "page.html", status=1)
    page = tmp_path / "page.html"
    page.write_text(page.read_text() + USE_THE_PAGE)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", page]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
    assert json.loads(Page(dom).texts["seen"]) == {
        "groups": [f"{HOSTILE}.*.norm", f"{HOSTILE}.2.norm"],
        "failed": ["8"],
        "marked": [HOSTILE],
        "found": ["all_reduce"],
        "tip": ["mm.default#0"],
        "other": ["all_gather"],
        "images": 0,
    }
