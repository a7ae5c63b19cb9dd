"""`export --format mem-events`, read by the rules of parseKokkosMemEvents."""

import collections
import re

import plot_captures as captures

from harness import MIB

LINE = re.compile(
    r"#\s.*|\d+\.\d+ (?:PushRegion (?P<push>[^{]*) \{|(?P<pop>\} PopRegion) "
    r"| *0x[0-9a-f]+ +(?P<bytes>-?\d+) +Cuda (?:De)?Allocate +(?P<label>[A-Za-z_][\w ]*)?)",
    re.ASCII,
)
NAMES = ["x[0]", "x(0)", "x_0", "Kokkos::View", "2nd", "{}", "é", "a {b}", "Cuda", "PopRegion"]


def exported(node, capture):
    path = node.folder / "out.mem_events"
    source = capture.save(node.folder / "in.gpumem")
    node.ctl("export", "--format", "mem-events", "--file", source, "-o", path)
    return path


def most_by_open_region(path):
    """Each line counts for the outermost open region, or else for its label."""
    held, most, regions = collections.Counter(), collections.Counter(), []
    for line in path.read_text().splitlines():
        match = LINE.fullmatch(line)
        assert match, line
        assert not {match["push"], match["label"]} & {"Cuda", "PushRegion", "PopRegion"}
        if match["push"]:
            regions.append(match["push"])
        elif match["pop"]:
            regions.pop()
        elif match["bytes"]:
            name = regions[0] if regions else match["label"]
            held[name] += int(match["bytes"])
            assert held[name] >= 0
            most[name] = max(most[name], held[name])
    return most


def test_a_free_is_written_in_the_region_that_allocated(bare_node):
    capture = captures.Capture()
    job = capture.process()
    work = job.allocate(1, job.site("solve", label="work"), 4 * MIB)
    loose = job.allocate(2, job.site(stack=["main"]), MIB)
    job.allocate(3, job.site("output", label="text"), 2 * MIB)
    job.free(4, work)
    job.allocate(5, work[0], 4 * MIB)
    job.free(6, loose)
    job.exit(7)
    expected = {"solve": 4 * MIB, "output": 2 * MIB, "main_app_py_7": MIB}
    assert most_by_open_region(exported(bare_node, capture)) == expected


def test_any_name_can_be_parsed_stays_apart_and_reads_back(bare_node):
    capture = captures.Capture()
    job = capture.process()
    for i, name in enumerate(NAMES):
        job.allocate(1, job.site(label=name), i + 1)
        job.allocate(1, job.site(f"{name}{{", name, label="v"), 100 + i)
    job.exit(2)
    path = exported(bare_node, capture)
    assert len(most_by_open_region(path)) == 2 * len(NAMES)

    query = ["stacks", "--by", "region,label", "--top", "all", "--file"]
    before, after = (
        {group["name"]: group["bytes"] for group in bare_node.query(*query, file)["groups"]}
        for file in (bare_node.folder / "in.gpumem", path)
    )
    assert after == before
