#include "cli/analysis/difference.h"
#include "tests/cli/support.h"

#define GROUP(bytes, program, folder, line)                                                        \
    "{'bytes': " #bytes ", 'count': 1, 'library': '" program "', 'frames': [{'function': 'f', "    \
    "'library': '" program "', 'file': '" folder "/a.cu', 'line': " #line "}]}"

static json_object *difference(json_object *before, json_object *after)
{
    struct gmd_error error;
    json_object *answer = NULL;
    assert_int_equal(gmd_difference_new(&answer, before, after, SIZE_MAX, &error), 0);
    return answer;
}

TEST(test_stacks_match_across_builds_and_the_largest_change_leads)
{
    json_object *before = parse("{'complete': true, 'bytes': 160, 'groups': [" GROUP(
        100, "old", "/x", 1) "," GROUP(50, "old", "/x", 2) "," GROUP(10, "old", "/x", 3) "]}");
    json_object *after = parse("{'complete': false, 'bytes': 130, 'groups': [" GROUP(
        100, "new", "/y", 1) "," GROUP(30, "new", "/y", 3) "]}");

    json_object *answer = difference(before, after);
    json_object *groups = gmd_field(answer, "groups");
    assert_int_equal(gmd_length(groups), 2);
    assert_true(gmd_field_int(gmd_item(groups, 0), "bytes") == -50);
    assert_true(gmd_field_int(gmd_item(groups, 0), "count") == -1);
    assert_int_equal(gmd_field_int(gmd_item(groups, 1), "bytes"), 20);
    assert_true(gmd_field_int(answer, "bytes") == -30);
    assert_false(gmd_field_true(answer, "complete"));
    json_object_put(answer);
    json_object_put(before);
    json_object_put(after);
}

TEST(test_two_libraries_under_one_line_stay_apart)
{
    json_object *before = parse("{'groups': [{'bytes': 4, 'count': 1, 'library': 'cuBLAS',"
                                "'frames': [{'function': 'step', 'file': 't.py', 'line': 9}]}]}");
    json_object *after = parse("{'groups': [{'bytes': 4, 'count': 1, 'library': 'NCCL',"
                               "'frames': [{'function': 'step', 'file': 't.py', 'line': 9}]}]}");

    json_object *answer = difference(before, after);
    assert_int_equal(gmd_length(gmd_field(answer, "groups")), 2);
    json_object_put(answer);
    json_object_put(before);
    json_object_put(after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stacks_match_across_builds_and_the_largest_change_leads),
        cmocka_unit_test(test_two_libraries_under_one_line_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
