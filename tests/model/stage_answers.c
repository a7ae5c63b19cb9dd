#include "tests/model/stage.h"

#include "proto/frame.h"

Gmd__Selector *by_pid(uint32_t pid)
{
    static Gmd__Selector selector;

    gmd__selector__init(&selector);
    selector.pid = pid;
    return &selector;
}

int try_ask_since(const struct gmd_kernel_mark *mark)
{
    stage.text.size_bytes = 0;
    int r = gmd_model_answer_kernels_since(stage.model, mark, &stage.text, &stage.error);
    if (r == 0)
        take_answer();
    return r;
}

void take_answer(void)
{
    json_tokener *tokener = json_tokener_new();

    /* json-c 0.18, when strict, takes every byte above 127 for a control character. */
    int strict = JSON_C_MINOR_VERSION == 18 ? 0 : JSON_TOKENER_STRICT;
    json_tokener_set_flags(tokener, strict | JSON_TOKENER_VALIDATE_UTF8);
    json_object_put(stage.answer);
    stage.answer =
        json_tokener_parse_ex(tokener, (char *)stage.text.data, (int)stage.text.size_bytes);
    assert_non_null(stage.answer);
    assert_int_equal(json_tokener_get_parse_end(tokener), stage.text.size_bytes);
    json_tokener_free(tokener);
    assert_int_equal(number("/schema"), 1);
}

int try_ask(const Gmd__Query *query)
{
    stage.text.size_bytes = 0;
    int r = gmd_model_answer(stage.model, query, &stage.viewer, stage.now_ns, &stage.text,
                             &stage.error);
    if (r == 0)
        take_answer();
    else
        assert_int_equal(stage.text.size_bytes, 0);
    return r;
}

void ask(const Gmd__Query *query)
{
    if (try_ask(query) < 0)
        fail_msg("no answer: %s", stage.error.message);
}

json_object *at(const char *pointer)
{
    json_object *value = NULL;

    if (json_pointer_get(stage.answer, pointer, &value) < 0)
        fail_msg("no %s in %s", pointer, json_object_to_json_string(stage.answer));
    return value;
}

static json_object *typed(const char *pointer, json_type type)
{
    if (!json_object_is_type(at(pointer), type))
        fail_msg("%s is no %s in %s", pointer, json_type_to_name(type),
                 json_object_to_json_string(stage.answer));
    return at(pointer);
}

int64_t number(const char *pointer)
{
    return json_object_get_int64(typed(pointer, json_type_int));
}

double seconds(const char *pointer)
{
    return json_object_get_double(typed(pointer, json_type_double));
}

const char *text(const char *pointer)
{
    return json_object_get_string(typed(pointer, json_type_string));
}

bool flag(const char *pointer)
{
    return json_object_get_boolean(typed(pointer, json_type_boolean));
}

size_t length(const char *pointer)
{
    return json_object_array_length(typed(pointer, json_type_array));
}

int load(struct gmd_model *model, const uint8_t *data, size_t size_bytes)
{
    struct gmd_capture_reader *reader;
    struct gmd_error cut;

    assert_int_equal(gmd_capture_reader_new(&reader, model), 0);
    int r = gmd_capture_reader_feed(reader, data, size_bytes, &stage.error);
    int finished = gmd_capture_reader_finish(reader, r < 0 ? &cut : &stage.error);
    gmd_capture_reader_free(reader);
    return r < 0 ? r : finished;
}

static int append_event(void *context, const Gmd__Event *event)
{
    return gmd_frame_append(context, &event->base, GMD_CAPTURE_FRAME_MAX_BYTES);
}

static void dump_all(struct gmd_buffer *capture)
{
    Gmd__Event *node = EVENT(NODE, .time_ns = stage.now_ns,
                             .node = MESSAGE(Node, node, GMD_CAPTURE_VERSION, "test", "node1",
                                             UNIX_SECONDS * GMD_SECOND + stage.now_ns));

    assert_int_equal(gmd_buffer_append(capture, GMD_CAPTURE_MAGIC, GMD_CAPTURE_MAGIC_BYTES), 0);
    assert_int_equal(append_event(capture, node), 0);
    assert_int_equal(
        gmd_buffer_append(capture, stage.last_reading.data, stage.last_reading.size_bytes), 0);
    for (uint32_t key = 0; (key = gmd_model_next_key(stage.model, key));)
        assert_int_equal(
            gmd_model_dump_process(stage.model, key, stage.now_ns, append_event, capture), 0);
    assert_int_equal(
        append_event(capture, EVENT(TRAILER, .trailer = MESSAGE(Trailer, trailer, ""))), 0);
}

static void compare(struct gmd_model *copy, const Gmd__Query *query)
{
    struct gmd_viewer root = {.privileged = true};
    struct gmd_buffer live = {0};
    struct gmd_buffer read = {0};

    assert_int_equal(gmd_model_answer(stage.model, query, &root, stage.now_ns, &live, &stage.error),
                     gmd_model_answer(copy, query, &root, 0, &read, &stage.error));
    assert_int_equal(gmd_buffer_append(&live, "", 1), 0);
    assert_int_equal(gmd_buffer_append(&read, "", 1), 0);
    assert_string_equal((char *)live.data, (char *)read.data);
    gmd_buffer_deinit(&live);
    gmd_buffer_deinit(&read);
}

void check_round_trip(void)
{
    struct gmd_model_options options = gmd_model_file_options();
    struct gmd_buffer capture = {0};
    struct gmd_model *copy;

    dump_all(&capture);
    assert_int_equal(gmd_model_new(&copy, &options), 0);
    assert_int_equal(load(copy, capture.data, capture.size_bytes), 0);

    Gmd__Selector *selector = by_pid(0);
    Gmd__Query query =
        *QUERY(PS, .selector = selector, .all = true, .per_launch = true, .at_elapsed_ns = GMD_MS);
    while ((selector->key = gmd_model_next_key(stage.model, selector->key)))
        for (query.topic = GMD__TOPIC__TOPIC_PS; query.topic <= GMD__TOPIC__TOPIC_TIMELINE;
             query.topic++)
            for (unsigned i = 0; i < (query.topic == GMD__TOPIC__TOPIC_STACKS ? 16U : 4U); i++) {
                query.space = i % 4;
                query.at = i / 4;
                compare(copy, &query);
            }
    gmd_model_free(copy);
    gmd_buffer_deinit(&capture);
}
