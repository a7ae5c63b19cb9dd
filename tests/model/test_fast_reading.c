/* The short cuts in reading a capture change no answer. It runs in the folder of real captures. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/capture/batch.h"
#include "proto/frame.h"
#include "tests/model/stage.h"

#define N_VALUES 40U

static struct gmd_buffer pack(const Gmd__Event *event)
{
    struct gmd_buffer bytes = {0};

    assert_int_equal(gmd_frame_append(&bytes, &event->base, GMD_CAPTURE_FRAME_MAX_BYTES), 0);
    gmd_buffer_consume(&bytes, GMD_FRAME_HEADER_BYTES);
    return bytes;
}

/* Returns false if the decoder leaves the bytes to protobuf-c. */
static bool decodes_as_protobuf_c(struct gmd_batch_decoder *decoder, const uint8_t *data,
                                  size_t size_bytes)
{
    const Gmd__Event *event = gmd_batch_decode(decoder, data, size_bytes);
    if (!event)
        return false;

    Gmd__Event *expected = gmd__event__unpack(NULL, size_bytes, data);
    assert_non_null(expected);
    struct gmd_buffer packed[] = {pack(event), pack(expected)};
    assert_int_equal(packed[0].size_bytes, packed[1].size_bytes);
    assert_memory_equal(packed[0].data, packed[1].data, packed[0].size_bytes);
    gmd_buffer_deinit(&packed[0]);
    gmd_buffer_deinit(&packed[1]);
    gmd__event__free_unpacked(expected, NULL);
    return true;
}

static void test_batches_decode_as_with_protobuf_c_even_when_damaged(void **state UNUSED)
{
    struct gmd_batch_decoder decoder = {0};
    uint64_t seed = 1;

    for (unsigned round = 0; round < 200; round++) {
        uint64_t wide[N_VALUES];
        uint32_t narrow[N_VALUES];
        size_t n = 1 + random_below(&seed, N_VALUES);
        for (size_t i = 0; i < n; i++) {
            wide[i] = (UINT64_MAX - random_below(&seed, UINT32_MAX)) >> random_below(&seed, 64);
            narrow[i] = (uint32_t)(wide[i] & (round % 2 ? UINT32_MAX : 127));
        }
        struct gmd_buffer bytes =
            pack(REPORT(MEMORY, .memory = MESSAGE(MemoryBatch, memory_batch, wide[0], n, wide, n,
                                                  narrow, n, narrow, n, wide, n, (int64_t *)wide)));
        assert_true(decodes_as_protobuf_c(&decoder, bytes.data, bytes.size_bytes));
        for (size_t size = 0; size < bytes.size_bytes; size++)
            assert_false(decodes_as_protobuf_c(&decoder, bytes.data, size));
        for (unsigned i = 0; i < 100; i++) {
            uint8_t *byte = &bytes.data[random_below(&seed, bytes.size_bytes)];
            uint8_t flip = (uint8_t)(1U << random_below(&seed, 8));
            *byte ^= flip;
            decodes_as_protobuf_c(&decoder, bytes.data, bytes.size_bytes);
            *byte ^= flip;
        }
        gmd_buffer_deinit(&bytes);
    }
    gmd_batch_decoder_deinit(&decoder);
}

static struct gmd_buffer answer_totals(const char *path, bool totals_only)
{
    static uint8_t data[4 << 20];
    const Gmd__Query *queries[] = {QUERY(PS, .all = true), QUERY(SHOW), QUERY(DEVICES)};
    struct gmd_model_options options = gmd_model_file_options();
    struct gmd_buffer text = {0};
    struct gmd_model *model;
    struct gmd_error error;

    FILE *file = fopen(path, "re");
    assert_non_null(file);
    size_t size_bytes = fread(data, 1, sizeof(data), file);
    fclose(file);
    options.totals_only = totals_only;
    assert_int_equal(gmd_model_new(&model, &options), 0);
    assert_int_equal(load(model, data, size_bytes), 0);
    for (size_t i = 0; i < GMD_COUNT(queries); i++) {
        int r = gmd_model_answer(model, queries[i], &(struct gmd_viewer){.privileged = true}, 0,
                                 &text, &error);
        assert_true(r == 0 || r == -ENOTUNIQ);
    }
    gmd_model_free(model);
    assert_int_equal(gmd_buffer_append(&text, "", 1), 0);
    return text;
}

static void test_totals_alone_answer_as_the_whole_model_does(void **state UNUSED)
{
    glob_t found;

    assert_int_equal(glob("*.gpumem", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct gmd_buffer whole = answer_totals(found.gl_pathv[i], false);
        struct gmd_buffer totals = answer_totals(found.gl_pathv[i], true);
        assert_string_equal((char *)totals.data, (char *)whole.data);
        gmd_buffer_deinit(&whole);
        gmd_buffer_deinit(&totals);
    }
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_batches_decode_as_with_protobuf_c_even_when_damaged),
        cmocka_unit_test(test_totals_alone_answer_as_the_whole_model_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
