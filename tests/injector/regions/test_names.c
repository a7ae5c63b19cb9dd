#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "common/names.h"

#define MAX_ID 64U

static struct {
    uint32_t parent;
    char name[GMD_NAME_BYTES];
} defined[MAX_ID + 1];
static struct gmd_names names;

static uint32_t define(void *context, uint32_t parent, const char *name)
{
    uint32_t id = names.last_id + 1;

    (void)context;
    assert_in_range(id, 1, MAX_ID);
    defined[id].parent = parent;
    snprintf(defined[id].name, GMD_NAME_BYTES, "%s", name);
    return id;
}

static const char *name_of(uint32_t parent, const char *name)
{
    return defined[gmd_names_id(&names, parent, name)].name;
}

static void test_numbers_are_kept_for_the_first_of_a_kind(void **state)
{
    (void)state;
    names = (struct gmd_names)GMD_NAMES_INIT(define, MAX_ID, 2);
    assert_string_equal(name_of(0, "step 1 of 10"), "step 1 of 10");
    assert_string_equal(name_of(0, "step 2 of 10"), "step 2 of 10");
    assert_string_equal(name_of(0, "step 3 of 10"), "step # of #");
    assert_string_equal(name_of(0, "step 1 of 10"), "step 1 of 10");
    assert_string_equal(name_of(1, "step 3 of 10"), "step 3 of 10");
    assert_string_equal(name_of(0, "layer 7"), "layer 7");
    names.is_thrifty = true;
    assert_string_equal(name_of(0, "layer 8"), "layer #");
    assert_string_equal(name_of(0, "bad \xff"), "bad \xef\xbf\xbd");
    gmd_names_deinit(&names);
}

static void test_ids_fold_as_numbers_do_and_words_stay(void **state)
{
    static const char *const cases[][2] = {
        {"request 9f86d081884c7d65", "request #"},
        {"request deadbeefcafebabe", "request #"},
        {"req_3FA9C1D", "req_#"},
        {"req3fa9c1d2e4/decode", "req#/decode"},
        {"at 0x7f3a", "at #"},
        {"user-beef4567-abcd-4def-a456-426614174000-x", "user-#-x"},
        {"01ARZ3NDEKTSV4RRFFQ69G5FAV", "#"},
        {"chatcmpl-AxQzLmPwErTyUiOpKjHgFd", "chatcmpl-#"},
        {"frame10000000 fc1 conv2d", "frame# fc# conv#d"},
        {"MultiHeadAttentionForward facade add", "MultiHeadAttentionForward facade add"},
        {"Conv2dBatchNorm2dActivation", "Conv#dBatchNorm#dActivation"},
    };
    char pattern[GMD_NAME_BYTES];

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        gmd_name_without_numbers(pattern, cases[i][0]);
        assert_string_equal(pattern, cases[i][1]);
    }
}

static void test_many_ids_leave_room_for_a_later_name(void **state)
{
    (void)state;
    names = (struct gmd_names)GMD_NAMES_INIT(define, MAX_ID, 2);
    for (unsigned long long i = 1; i <= 30000; i++) {
        char name[64];
        snprintf(name, sizeof(name), "request %016llx", i * 0x9e3779b97f4a7c15ULL);
        name_of(0, name);
    }
    assert_int_equal(names.last_id, 3);
    assert_string_equal(name_of(0, "checkpoint"), "checkpoint");
    gmd_names_deinit(&names);
}

static void test_a_full_table_still_answers_and_stops_growing(void **state)
{
    (void)state;
    names = (struct gmd_names)GMD_NAMES_INIT(define, MAX_ID, 2);
    for (int i = 0; i < 10000; i++) {
        char name[] = {(char)('a' + i % 26), (char)('a' + i / 26 % 26), '\0'};
        assert_in_range(gmd_names_id(&names, 0, name), 1, MAX_ID);
    }
    uint32_t inside = gmd_names_id(&names, 1, "new");
    assert_string_equal(defined[inside].name, GMD_NAME_NOT_RECORDED);
    assert_int_equal(defined[inside].parent, 1);

    for (uint32_t parent = 1; parent < MAX_ID / 2; parent++)
        assert_string_equal(name_of(parent, "new"), GMD_NAME_NOT_RECORDED);
    assert_string_equal(name_of(0, "aa"), "aa");
    assert_true(names.ids.n_entries <= MAX_ID);
    gmd_names_deinit(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_are_kept_for_the_first_of_a_kind),
        cmocka_unit_test(test_ids_fold_as_numbers_do_and_words_stay),
        cmocka_unit_test(test_many_ids_leave_room_for_a_later_name),
        cmocka_unit_test(test_a_full_table_still_answers_and_stops_growing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
