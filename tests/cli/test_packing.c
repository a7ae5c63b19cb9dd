#include <string.h>

#include "cli/export/packing.h"
#include "common/common.h"
#include "tests/cli/support.h"

static void test_records_come_back_whole_whatever_their_differences(void **state)
{
    (void)state;
    static const uint64_t words[] = {0, UINT64_MAX, INT64_MAX, 1, (uint64_t)INT64_MIN, 1, 1, 128};
    struct gmd_packing packing = {0};
    struct gmd_packing unpacking = {0};

    for (size_t i = 0; i < GMD_COUNT(words); i++) {
        struct gmd_walk_record record = {.type = GMD_RECORD_WORK};
        uint8_t packed[GMD_PACKED_MAX_BYTES];
        const uint8_t *at = packed;

        for (size_t offset = 0; offset < sizeof(record.work); offset += sizeof(*words))
            memcpy((char *)&record.work + offset, &words[i], sizeof(*words));
        size_t size_bytes = gmd_record_pack(&packing, &record, packed);
        const struct gmd_walk_record *unpacked = gmd_record_unpack(&unpacking, &at);

        assert_int_equal(unpacked->type, GMD_RECORD_WORK);
        assert_memory_equal(&unpacked->work, &record.work, sizeof(record.work));
        assert_ptr_equal(at, packed + size_bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_records_come_back_whole_whatever_their_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
