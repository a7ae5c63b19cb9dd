#include <errno.h>

#include "cli/analysis/suppressions.h"
#include "tests/cli/support.h"

static void apply(const struct gmd_suppressions *suppressions, json_object *answer)
{
    struct gmd_leak_choice all = {.top = SIZE_MAX, .lists_suppressed = true};
    struct gmd_error error;
    assert_int_equal(gmd_suppressions_apply(suppressions, answer, all, &error), 0);
}

static const char own_leak[] =
    "{'verdict': 'exited', 'bytes': 8, 'groups': [{'bytes': 8, 'library': 'solver', 'frames': ["
    "{'function': 'Grid::operator[](int)', 'file': '/src/mesh/grid.cu', 'line': 42},"
    "{'function': 'main::{lambda()#1}', 'file': null, 'library': 'libmesh.so.1'}]}]}";

static int read_rules(struct gmd_suppressions *suppressions, const char *text, size_t size_bytes,
                      struct gmd_error *error)
{
    FILE *file = fmemopen((char *)text, size_bytes, "r");
    int r = gmd_suppressions_read(suppressions, file, "rules", error);
    fclose(file);
    return r;
}

static int64_t bytes_left(const char *rules, const char *answer_text)
{
    struct gmd_suppressions suppressions = {.has_defaults = true};
    struct gmd_error error;
    json_object *answer = parse(answer_text);
    int64_t all_bytes = gmd_field_int(answer, "bytes");

    assert_int_equal(read_rules(&suppressions, rules, strlen(rules), &error), 0);
    apply(&suppressions, answer);
    int64_t bytes = gmd_field_int(answer, "bytes");
    assert_int_equal(bytes + gmd_field_int(answer, "suppressed_bytes"), all_bytes);
    json_object_put(answer);
    gmd_suppressions_deinit(&suppressions);
    return bytes;
}

TEST(test_each_kind_of_rule_matches)
{
    static const char *const rules[] = {
        "function:Grid::operator[]",
        "function:Grid::*",
        "function:main::{lambda()#1}",
        "file:grid.cu",
        "file:mesh/grid.cu:42",
        "file:/src/*.cu",
        "library:solver",
        "library:libmesh.so.?",
        "leak:operator",
        "leak:me*grid",
    };
    for (size_t i = 0; i < GMD_COUNT(rules); i++)
        assert_int_equal(bytes_left(rules[i], own_leak), 0);
}

TEST(test_a_rule_matches_no_more_than_it_says)
{
    static const char *const rules[] = {"function:Grid",   "file:rid.cu", "file:grid.cu:4",
                                        "library:grid.cu", "leak:grids",  "# leak:*"};
    for (size_t i = 0; i < GMD_COUNT(rules); i++)
        assert_int_equal(bytes_left(rules[i], own_leak), 8);
}

TEST(test_files_as_editors_save_them)
{
    assert_int_equal(bytes_left("\xef\xbb\xbf# known\r\n\r\n\tFile : grid.cu  # why\r\n", own_leak),
                     0);
    assert_int_equal(bytes_left("# known\rfile:grid.cu\r", own_leak), 0);
}

TEST(test_defaults_excuse_what_frameworks_keep_but_not_its_growth)
{
#define GROUPS(more)                                                                               \
    "{'bytes': 15, 'groups': [{'bytes': 8, 'library': 'PyTorch allocator', 'caching_allocator': "  \
    "true" more "}, {'bytes': 4, 'library': 'cuBLAS'}, {'bytes': 2, 'library': 'NCCL'" more "}, "  \
    "{'bytes': 1, 'library': 'my_extension.so'}]}"
    assert_int_equal(bytes_left("\n", GROUPS("")), 1);
    assert_int_equal(bytes_left("\n", GROUPS(", 'bytes_per_second': 1")), 11);
    assert_int_equal(bytes_left("library:NCCL", GROUPS(", 'bytes_per_second': 1")), 9);
}

TEST(test_a_bad_line_is_named)
{
    struct gmd_suppressions suppressions = {0};
    struct gmd_error error;

    assert_int_equal(read_rules(&suppressions, "leak:a\nfun:b\n", 13, &error), -EINVAL);
    assert_non_null(strstr(error.message, "rules:2: 'fun:b' is no rule"));
    assert_int_equal(read_rules(&suppressions, "leak:", 5, &error), -EINVAL);
    assert_int_equal(read_rules(&suppressions, "\xff\xfel\0", 4, &error), -EBADMSG);
    assert_non_null(strstr(error.message, "UTF-16"));
    gmd_suppressions_deinit(&suppressions);
}

TEST(test_groups_past_the_top_are_counted_with_those_that_grow)
{
    json_object *answer =
        parse("{'bytes': 10, 'groups': [{'bytes': 4, 'bytes_per_second': 2},"
              "{'bytes': 3, 'bytes_per_second': 1}, {'bytes': 2}, {'bytes': 1}]}");
    struct gmd_error error;

    assert_int_equal(gmd_suppressions_apply(&(struct gmd_suppressions){0}, answer,
                                            (struct gmd_leak_choice){.top = 1}, &error),
                     0);
    assert_int_equal(gmd_length(gmd_field(answer, "groups")), 1);
    assert_int_equal(gmd_field_int(answer, "n_omitted"), 3);
    assert_int_equal(gmd_field_int(answer, "n_omitted_growing"), 1);
    assert_int_equal(gmd_field_int(answer, "omitted_bytes"), 6);
    json_object_put(answer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_groups_past_the_top_are_counted_with_those_that_grow),
        cmocka_unit_test(test_each_kind_of_rule_matches),
        cmocka_unit_test(test_a_rule_matches_no_more_than_it_says),
        cmocka_unit_test(test_files_as_editors_save_them),
        cmocka_unit_test(test_defaults_excuse_what_frameworks_keep_but_not_its_growth),
        cmocka_unit_test(test_a_bad_line_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
