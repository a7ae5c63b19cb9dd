#include <errno.h>

#include "cli/base/group_rows.h"
#include "common/common.h"
#include "tests/cli/support.h"

static json_object *packed(const char *rows)
{
    json_object *answer =
        parse("{'packed_groups': {'frames': [{'line': 1}, {'line': 2}],"
              "'templates': [{'name': 'a', 'count': 0}, {'name': 'b', 'count': 0}]}}");
    gmd_set_text(gmd_field(answer, "packed_groups"), "rows", rows);
    return answer;
}

TEST(test_rows_become_groups_that_share_their_frames)
{
    json_object *answer = packed("1,4096,2,0,7,2,1,0,0,8,1,8,0,1,1");
    struct gmd_error error;

    assert_int_equal(gmd_groups_unpack(answer, &error), 0);
    json_object *first = gmd_item(gmd_field(answer, "groups"), 0);
    json_object *second = gmd_item(gmd_field(answer, "groups"), 1);
    assert_true(gmd_field_is(first, "name", "b"));
    assert_int_equal(gmd_field_int(first, "bytes"), 4096);
    assert_int_equal(gmd_field_int(first, "count"), 2);
    assert_int_equal(gmd_field_int(gmd_item(gmd_field(first, "frames"), 1), "line"), 1);
    assert_ptr_equal(gmd_item(gmd_field(first, "frames"), 0),
                     gmd_item(gmd_field(second, "frames"), 0));
    assert_int_equal(gmd_field_int(first, "bytes_per_second"), 7);
    assert_null(gmd_field(second, "bytes_per_second"));
    assert_int_equal(gmd_field_int(second, "reclaimed_bytes"), 8);
    assert_null(gmd_field(answer, "packed_groups"));
    json_object_put(answer);
}

TEST(test_damaged_rows_are_refused)
{
    static const char *const damaged[] = {"0,1,1",         "2,1,1,0,0,0",  "0,1,1,0,0,1,2",
                                          "0,1,1,0,0,9,0", "0,-1,1,0,0,0", "0,,1,1,0,0,0"};

    for (size_t i = 0; i < GMD_COUNT(damaged); i++) {
        json_object *answer = packed(damaged[i]);
        struct gmd_error error;
        assert_int_equal(gmd_groups_unpack(answer, &error), -EPROTO);
        json_object_put(answer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_become_groups_that_share_their_frames),
        cmocka_unit_test(test_damaged_rows_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
