/* Takes the captures of real PyTorch, JAX and CUDA jobs through what the history does to them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <glob.h>
#include <stdio.h>

#include "common/common.h"
#include "daemon/history/entry.h"
#include "model/state/state.h"

static struct gmd_model *read_model(const char *path)
{
    const struct gmd_model_options options = gmd_model_file_options();
    struct gmd_capture_reader *reader;
    struct gmd_model *model;
    struct gmd_error error;
    uint8_t data[4096];
    FILE *file = fopen(path, "rbe");

    assert_non_null(file);
    assert_int_equal(gmd_model_new(&model, &options), 0);
    assert_int_equal(gmd_capture_reader_new(&reader, model), 0);
    for (size_t n; (n = fread(data, 1, sizeof(data), file)) > 0;)
        assert_int_equal(gmd_capture_reader_feed(reader, data, n, &error), 0);
    assert_int_equal(gmd_capture_reader_finish(reader, &error), 0);
    gmd_capture_reader_free(reader);
    fclose(file);
    return model;
}

static struct gmd_proc *save_and_load(const struct gmd_proc *proc)
{
    struct gmd_entry entry = {.summary.live_key = proc->key};
    struct gmd_buffer plain = {0};
    struct gmd_proc *loaded;
    struct gmd_error error;

    assert_int_equal(gmd_proc_save(proc, proc->source->unix_offset_ns, SIZE_MAX, &entry.capture),
                     0);
    gmd_entry_pack(&entry);
    print_message("%zu bytes on disk\n", entry.capture.size_bytes);
    assert_int_equal(gmd_entry_unpack(&plain, entry.capture.data, entry.capture.size_bytes,
                                      (int64_t)entry.plain_bytes),
                     0);
    assert_int_equal(gmd_saved_load(&loaded, &plain, proc->key, &proc->model->options, &error), 0);
    gmd_buffer_deinit(&entry.capture);
    gmd_buffer_deinit(&plain);
    return loaded;
}

static struct gmd_buffer answer(const struct gmd_proc *proc, Gmd__Topic topic)
{
    const struct gmd_viewer owner = {.uid = proc->identity.uid};
    Gmd__Selector selector = GMD__SELECTOR__INIT;
    Gmd__Query query = GMD__QUERY__INIT;
    struct gmd_buffer json = {0};
    struct gmd_error error;

    selector.key = proc->key;
    query.selector = &selector;
    query.topic = topic;
    query.at = GMD__MOMENT__MOMENT_PEAK;
    assert_int_equal(gmd_model_answer(proc->model, &query, &owner, 0, &json, &error), 0);
    assert_int_equal(gmd_buffer_append(&json, "", 1), 0);
    return json;
}

static void assert_same_answers(const struct gmd_proc *proc)
{
    static const Gmd__Topic topics[] = {GMD__TOPIC__TOPIC_SHOW, GMD__TOPIC__TOPIC_STACKS,
                                        GMD__TOPIC__TOPIC_LEAKS, GMD__TOPIC__TOPIC_KERNELS,
                                        GMD__TOPIC__TOPIC_OOMS};
    struct gmd_proc *loaded = save_and_load(proc);

    for (size_t i = 0; i < GMD_COUNT(topics); i++) {
        struct gmd_buffer before = answer(proc, topics[i]);
        struct gmd_buffer after = answer(loaded, topics[i]);
        assert_string_equal((char *)after.data, (char *)before.data);
        gmd_buffer_deinit(&before);
        gmd_buffer_deinit(&after);
    }
    gmd_saved_free(loaded);
}

static void test_every_answer_but_the_timeline_is_unchanged(void **state)
{
    glob_t found;

    (void)state;
    assert_int_equal(glob(CAPTURES "/*.gpumem", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct gmd_model *model = read_model(found.gl_pathv[i]);
        size_t n_compared = 0;

        print_message("%s: ", found.gl_pathv[i]);
        for (size_t j = 0; j < model->procs.n; j++) {
            const struct gmd_proc *proc = model->procs.items[j];
            if (proc->hello.traced && gmd_proc_has_ended(proc)) {
                assert_same_answers(proc);
                n_compared++;
            }
        }
        assert_true(n_compared > 0);
        gmd_model_free(model);
    }
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_answer_but_the_timeline_is_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
