"""scripts/check-layout, on a tiny CMake project for each rule."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.sim_only

CHECK_LAYOUT = Path(__file__).resolve().parents[2] / "scripts" / "check-layout"
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(tiny C)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include_directories(${PROJECT_SOURCE_DIR})
"""
LIBRARY = """
file(GLOB_RECURSE sources *.c)
get_filename_component(name ${CMAKE_CURRENT_SOURCE_DIR} NAME)
add_library(${name} OBJECT ${sources})
"""
COMMENT = "/* What the folder is for. */\n"


def function(name, *callees):
    declarations = "".join(f"void {callee}(void);\n" for callee in callees)
    calls = "".join(f"{callee}();" for callee in callees)
    return f"{declarations}void {name}(void) {{ {calls} }}\n"


@pytest.fixture
def project(tmp_path):
    """Builds the files, with a library for each top-level folder, and returns a checker."""

    def build(files, flags=""):
        folders = sorted({path.split("/")[0] for path in files})
        lists = {f"{folder}/CMakeLists.txt": LIBRARY for folder in folders}
        lists["CMakeLists.txt"] = PROJECT + "".join(f"add_subdirectory({f})\n" for f in folders)
        for path, text in (lists | files).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        configure = ["cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_C_FLAGS={flags}"]
        for command in (configure, ["cmake", "--build", "build"]):
            subprocess.run(command, cwd=tmp_path, check=True)
        return check

    def check(*options, status=1):
        command = [CHECK_LAYOUT, tmp_path / "build", *options]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return [line.strip() for line in (result.stdout + result.stderr).splitlines()]

    return build


def test_calls_that_run_one_way_pass_and_give_the_order(project):
    check = project(
        {
            "a/main.c": function("gmd_top", "gmd_middle"),
            "a/part/part.c": function("gmd_middle", "gmd_low"),
            "a/part/part.h": COMMENT,
            "b/low.c": function("gmd_low"),
        }
    )
    assert check(status=0) == []
    assert check("--order", status=0) == ["b", "a/part", "a"]


@pytest.mark.parametrize("flags", ["", "-flto"])
def test_a_cycle_with_a_parent_is_listed_lightest_edge_first(project, flags):
    check = project(
        {
            "a/up.c": "int gmd_data;" + function("gmd_up", "gmd_one", "gmd_two"),
            "a/part/down.c": "extern int gmd_data; void gmd_one(void) { gmd_data++; }"
            + function("gmd_two"),
        },
        flags,
    )
    assert check() == [
        "cycle between folders: a, a/part",
        "1 a/part -> a: a/part/down.c uses gmd_data of a/up.c",
        "2 a -> a/part: a/up.c uses gmd_one of a/part/down.c",
    ]


def test_an_include_closes_a_cycle_that_only_the_top_level_has(project):
    check = project(
        {
            "a/x/x.c": function("gmd_x", "gmd_b"),
            "a/y/y.h": "",
            "b/b.c": '#include "../a/y/y.h"\n' + function("gmd_b"),
            "c/c.c": function("gmd_c"),
        }
    )
    assert check() == [
        "cycle between top-level folders: a, b",
        "1 a -> b: a/x/x.c uses gmd_b of b/b.c",
        "1 b -> a: b/b.c includes a/y/y.h",
    ]
    assert check("b") == check()
    assert check("c", status=0) == []
    assert "has no folder d" in check("d", status=2)[-1]


def test_two_programs_may_each_define_a_symbol(project):
    files = {"a/stand_in.c": function("dlsym", "gmd_b"), "b/b.c": function("gmd_b", "dlsym")}
    for name in "ab":
        files[f"{name}/log.c"] = function("gmd_log")
        files[f"{name}/main.c"] = function(f"gmd_{name}_main", "gmd_log")
        files[f"{name}/CMakeLists.txt"] = (
            f"file(GLOB rest *.c)\nlist(FILTER rest EXCLUDE REGEX main.c$)\n"
            f"add_library({name} OBJECT ${{rest}})\nadd_library({name}_main OBJECT main.c)\n"
        )
    assert project(files)(status=0) == []


def test_cycles_between_files_are_listed_on_request_and_do_not_fail(project):
    check = project({"a/x.c": function("gmd_x", "gmd_y"), "a/y.c": function("gmd_y", "gmd_x")})
    assert check(status=0) == []
    assert check("--files", status=0)[0] == "cycle between files: a/x.c, a/y.c"


def test_outsiders_but_for_tests_use_only_the_models_public_headers(project):
    intruder = '#include "model/model.h"\n' + function("gmd_intrude", "gmd_private")
    check = project(
        {
            "model/feed.h": "/* Not gmd_private. */ void gmd_feed(void);",
            "model/model.h": COMMENT,
            "model/model.c": function("gmd_feed", "gmd_private"),
            "model/state/state.c": '#include "model/feed.h"\n' + function("gmd_private"),
            "a/good.c": '#include "model/feed.h"\n' + function("gmd_good", "gmd_feed"),
            "a/bad.c": intruder,
            "tests/test.c": intruder,
        }
    )
    assert check() == [
        "private to the model: a/bad.c includes model/model.h",
        "private to the model: a/bad.c uses gmd_private of model/state/state.c",
    ]


def test_a_public_header_only_declares(project):
    check = project(
        {
            "model/ask.h": "static inline int gmd_one(void)\n{ return 1; }",
            "model/walk.h": '#include "ask.h"\n#include "model.h"\nstruct gmd_step { int n; };',
            "model/model.h": COMMENT,
            "model/model.c": function("gmd_model"),
        }
    )
    assert check() == [
        "public header: model/ask.h defines a function",
        "private to the model: model/walk.h includes model/model.h",
    ]


def test_a_target_compiles_only_what_lies_under_its_own_list(project):
    check = project(
        {
            "a/CMakeLists.txt": "add_subdirectory(part)\nadd_library(a OBJECT a.c part/part.c)",
            "a/part/CMakeLists.txt": "add_library(part OBJECT part.c ../a.c ../../b/b.c)",
            "a/a.c": function("gmd_a"),
            "a/part/part.c": function("gmd_part"),
            "b/b.c": function("gmd_b"),
        }
    )
    assert check() == [
        "another folder's source: part of a/part compiles a/a.c",
        "another folder's source: part of a/part compiles b/b.c",
    ]


def test_a_tag_means_one_thing(project):
    check = project(
        {
            "a/a.c": "struct gmd_twice { int n; }; enum gmd_kind { A }; struct gmd_once {};",
            "b/b.c": "struct gmd_twice\n{ char c; }; struct gmd_kind *kind; struct gmd_once *once;"
            '/* union gmd_once { */ const char *text = "enum gmd_once {";',
        }
    )
    assert check() == [
        "tag of two kinds: gmd_kind is enum in a/a.c, struct in b/b.c",
        "tag defined twice: gmd_twice in a/a.c, b/b.c",
    ]


def test_a_folder_has_a_main_header_that_opens_with_a_comment(project):
    check = project(
        {
            "a/x.c": function("gmd_x"),
            "a/x.h": COMMENT,
            "b/b.c": function("gmd_b"),
            "b/b.h": "#pragma once\n" + COMMENT,
        }
    )
    assert check() == [
        "main header: a/a.h is missing",
        "main header: b/b.h does not open with a comment",
    ]


def test_a_tree_that_is_not_fully_built_is_refused(project, tmp_path):
    check = project({"a/x.c": function("gmd_x"), "a/y.c": function("gmd_y")})
    next(tmp_path.rglob("y.c.o")).unlink()
    assert check()[-1] == "check-layout: build every target first"
