/*
 * A gzipped Profile of pprof's profile.proto. Its lists may be interleaved, so each text, function
 * and location is written where it is first needed, and no message tree is built.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "cli/export/calls.h"
#include "cli/export/export.h"
#include "common/common.h"
#include "common/map.h"

#define GZIP_WINDOW_BITS (15 + 16)

/* Field numbers. */
enum {
    SAMPLE_TYPE = 1,
    SAMPLE = 2,
    MAPPING = 3,
    LOCATION = 4,
    FUNCTION = 5,
    STRING = 6,
    TIME = 9
};
enum {
    TYPE_NAME = 1,
    TYPE_UNIT = 2
};
enum {
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE = 2
};
enum {
    MAPPING_ID = 1,
    MAPPING_HAS_FUNCTIONS = 7
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4
};

struct profile {
    struct gmd_buffer bytes;
    struct gmd_map strings, functions, locations; /* Of uint64_t: numbers from 1, by hash. */
};

static void put_raw(struct gmd_buffer *out, const void *data, size_t size_bytes)
{
    if (size_bytes > 0 && gmd_buffer_append(out, data, size_bytes) < 0)
        gmd_must(NULL);
}

static void put_varint(struct gmd_buffer *out, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
        put_raw(out, &byte, 1);
    } while (value >>= 7);
}

static void put_number(struct gmd_buffer *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    put_varint(out, value);
}

static void put_bytes(struct gmd_buffer *out, unsigned field, const void *data, size_t size_bytes)
{
    put_varint(out, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    put_varint(out, size_bytes);
    put_raw(out, data, size_bytes);
}

/* Frees the message. */
static void put_message(struct gmd_buffer *out, unsigned field, struct gmd_buffer *message)
{
    put_bytes(out, field, message->data, message->size_bytes);
    gmd_buffer_deinit(message);
}

/* Returns true if the key is new. */
static bool number_key(struct gmd_map *numbers, const void *key, size_t key_bytes, uint64_t *out)
{
    uint64_t *number = gmd_must(gmd_map_put(numbers, gmd_hash(key, key_bytes, 0)));
    bool is_new = *number == 0;

    if (is_new)
        *number = numbers->n_entries;
    *out = *number;
    return is_new;
}

static uint64_t string_index(struct profile *profile, const char *text)
{
    uint64_t number;

    if (number_key(&profile->strings, text, strlen(text), &number))
        put_bytes(&profile->bytes, STRING, text, strlen(text));
    return number - 1;
}

static uint64_t function_id(struct profile *profile, const struct gmd_path_frame *frame)
{
    uint64_t name = string_index(profile, frame->function);
    uint64_t key[] = {name, string_index(profile, frame->file)};
    struct gmd_buffer function = {0};
    uint64_t id;

    if (number_key(&profile->functions, key, sizeof(key), &id)) {
        put_number(&function, FUNCTION_ID, id);
        put_number(&function, FUNCTION_NAME, key[0]);
        put_number(&function, FUNCTION_FILE, key[1]);
        put_message(&profile->bytes, FUNCTION, &function);
    }
    return id;
}

static uint64_t location_id(struct profile *profile, const struct gmd_path_frame *frame)
{
    uint64_t key[] = {function_id(profile, frame), (uint64_t)frame->line};
    struct gmd_buffer location = {0};
    struct gmd_buffer line = {0};
    uint64_t id;

    if (number_key(&profile->locations, key, sizeof(key), &id)) {
        put_number(&line, LINE_FUNCTION, key[0]);
        put_number(&line, LINE_NUMBER, key[1]);
        put_number(&location, LOCATION_ID, id);
        put_number(&location, LOCATION_MAPPING, 1);
        put_message(&location, LOCATION_LINE, &line);
        put_message(&profile->bytes, LOCATION, &location);
    }
    return id;
}

static void put_sample_type(struct profile *profile, const char *name, const char *unit)
{
    struct gmd_buffer type = {0};

    put_number(&type, TYPE_NAME, string_index(profile, name));
    put_number(&type, TYPE_UNIT, string_index(profile, unit));
    put_message(&profile->bytes, SAMPLE_TYPE, &type);
}

static void put_heading(struct profile *profile, json_object *answer)
{
    struct gmd_buffer mapping = {0};
    double seconds = gmd_field_real(answer, "time");

    string_index(profile, ""); /* The first must be empty. */
    put_sample_type(profile, "inuse_objects", "count");
    put_sample_type(profile, "inuse_space", "bytes");
    if (gmd_field_is(answer, "clock", "unix") && seconds > 0 && seconds < INT64_MAX / 1000000000)
        put_number(&profile->bytes, TIME, (uint64_t)(seconds * 1e9));

    /* Or pprof would look for a binary to read symbols from. */
    put_number(&mapping, MAPPING_ID, 1);
    put_number(&mapping, MAPPING_HAS_FUNCTIONS, 1);
    put_message(&profile->bytes, MAPPING, &mapping);
}

static void put_sample(struct profile *profile, const struct gmd_call_path *path,
                       const uint64_t *locations)
{
    struct gmd_buffer sample = {0};

    for (size_t i = 0; i < path->n_frames; i++)
        put_number(&sample, SAMPLE_LOCATION, locations[path->frames[i]]);
    put_number(&sample, SAMPLE_VALUE, (uint64_t)GMD_MAX(path->count, 0));
    put_number(&sample, SAMPLE_VALUE, (uint64_t)path->bytes);
    put_message(&profile->bytes, SAMPLE, &sample);
}

static int write_gzipped(FILE *file, const struct gmd_buffer *bytes, struct gmd_error *error)
{
    z_stream stream = {.next_in = bytes->data, .avail_in = (uInt)bytes->size_bytes};
    int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                              Z_DEFAULT_STRATEGY);

    while (status == Z_OK) {
        uint8_t piece[16384];
        stream.next_out = piece;
        stream.avail_out = sizeof(piece);
        status = deflate(&stream, Z_FINISH);
        fwrite(piece, 1, sizeof(piece) - stream.avail_out, file);
    }
    deflateEnd(&stream);
    if (status != Z_STREAM_END)
        return GMD_FAIL(error, -EIO, "cannot compress the profile: %s", zError(status));
    return 0;
}

int gmd_export_pprof(FILE *file, struct gmd_answer_source *source,
                     const struct gmd_options *options, struct gmd_error *error)
{
    json_object *answer = NULL;
    struct gmd_call_paths paths;
    int r = gmd_export_ask_stacks(source, options, &answer, &paths, error);
    if (r < 0)
        return r;

    struct profile profile = {.strings = GMD_MAP_INIT(uint64_t),
                              .functions = GMD_MAP_INIT(uint64_t),
                              .locations = GMD_MAP_INIT(uint64_t)};
    put_heading(&profile, answer);
    uint64_t *locations = gmd_must(calloc(paths.n_frames + 1, sizeof(*locations)));
    for (size_t i = 0; i < paths.n_frames; i++)
        locations[i] = location_id(&profile, &paths.frames[i]);
    for (size_t i = 0; i < paths.n_items; i++)
        put_sample(&profile, &paths.items[i], locations);
    free(locations);
    r = write_gzipped(file, &profile.bytes, error);

    gmd_call_paths_deinit(&paths);
    gmd_buffer_deinit(&profile.bytes);
    gmd_map_deinit(&profile.strings);
    gmd_map_deinit(&profile.functions);
    gmd_map_deinit(&profile.locations);
    json_object_put(answer);
    return r;
}
