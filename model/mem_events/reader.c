#include "model/mem_events/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "model/mem_events/run.h"

#define LINE_MAX_BYTES 65536U
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct gmd_mem_events_reader {
    struct gmd_mem_run *run;
    int failure;
    struct gmd_error cause;
    uint64_t line_number;
    bool follows_cr;
    size_t length;
    char text[LINE_MAX_BYTES + 1];
};

static bool is_utf16(const void *data, size_t size_bytes)
{
    return size_bytes >= 2 &&
           (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0);
}

bool gmd_mem_events_recognise(const uint8_t *data, size_t size_bytes)
{
    static const char *const signs[] = {"Memory Events", "Allocate", "PushRegion"};

    size_bytes = GMD_MIN(size_bytes, 4096);
    for (size_t i = 0; !memchr(data, '\0', size_bytes) && i < GMD_COUNT(signs); i++)
        if (memmem(data, size_bytes, signs[i], strlen(signs[i])))
            return true;
    return false;
}

int gmd_mem_events_reader_new(struct gmd_mem_events_reader **out, struct gmd_model *model,
                              const char *name)
{
    struct gmd_mem_events_reader *reader = calloc(1, sizeof(*reader));
    if (!reader || gmd_mem_run_new(&reader->run, model, name, &reader->cause) < 0) {
        free(reader);
        return -ENOMEM;
    }
    reader->line_number = 1;
    *out = reader;
    return 0;
}

void gmd_mem_events_reader_free(struct gmd_mem_events_reader *reader)
{
    if (!reader)
        return;

    gmd_mem_run_free(reader->run);
    free(reader);
}

static int parse(struct gmd_mem_events_reader *reader, struct gmd_mem_line *out)
{
    char *text = reader->text;

    if (reader->line_number == 1 && is_utf16(text, reader->length))
        return GMD_BAD_EVENT(&reader->cause, "the file is UTF-16; save it as UTF-8");
    if (memchr(text, '\0', reader->length))
        return GMD_BAD_EVENT(&reader->cause, "it holds a NUL byte, so it is not text");
    text[reader->length] = '\0';
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    return gmd_mem_line_parse(out, text, &reader->cause);
}

static int end_line(struct gmd_mem_events_reader *reader)
{
    struct gmd_mem_line line;

    int r = parse(reader, &line);
    if (r == 0)
        r = gmd_mem_run_add(reader->run, &line, reader->line_number);
    reader->line_number += r == 0;
    reader->length = 0;
    return r;
}

/* Takes text in which a line can only end with CR, or at its end if has_lf. */
static int take(struct gmd_mem_events_reader *reader, const uint8_t *data, size_t size_bytes,
                bool has_lf)
{
    while (size_bytes > 0) {
        const uint8_t *cr = memchr(data, '\r', size_bytes);
        size_t length = cr ? (size_t)(cr - data) : size_bytes;
        if (length > LINE_MAX_BYTES - reader->length)
            return GMD_BAD_EVENT(&reader->cause, "it is over %u bytes long", LINE_MAX_BYTES);

        memcpy(reader->text + reader->length, data, length);
        reader->length += length;
        reader->follows_cr = cr != NULL;
        data += length + reader->follows_cr;
        size_bytes -= length + reader->follows_cr;
        int r = cr ? end_line(reader) : 0;
        if (r < 0)
            return r;
    }

    bool ends_line = has_lf && !reader->follows_cr;
    reader->follows_cr &= !has_lf;
    return ends_line ? end_line(reader) : 0;
}

static int explain(const struct gmd_mem_events_reader *reader, struct gmd_error *error)
{
    return GMD_FAIL(error, reader->failure, "line %" PRIu64 ": %.400s", reader->line_number,
                    reader->cause.message);
}

int gmd_mem_events_reader_feed(struct gmd_mem_events_reader *reader, const uint8_t *data,
                               size_t size_bytes, struct gmd_error *error)
{
    for (size_t at = 0; !reader->failure && at < size_bytes;) {
        const uint8_t *lf = memchr(data + at, '\n', size_bytes - at);
        size_t length = lf ? (size_t)(lf - data) - at : size_bytes - at;

        reader->failure = take(reader, data + at, length, lf != NULL);
        at += length + 1;
    }
    return reader->failure ? explain(reader, error) : 0;
}

/* The tool ends every line, but an editor may not. So a last line is whole if it shows that it is.
 */
static int take_last_line(struct gmd_mem_events_reader *reader, bool *out_is_cut)
{
    struct gmd_mem_line line;
    size_t n_blanks = strspn(reader->text, " \t");
    char first = reader->text[GMD_MIN(n_blanks, reader->length)];

    *out_is_cut = true;
    if (parse(reader, &line) < 0)
        return (first >= '0' && first <= '9') ? 0 : -EBADMSG;

    if (line.op == GMD_MEM_NOTHING)
        *out_is_cut = first == '#' && reader->line_number <= 2;
    else
        *out_is_cut = line.op != GMD_MEM_PUSH && line.op != GMD_MEM_POP &&
                      !gmd_mem_run_confirms(reader->run, &line);
    return gmd_mem_run_add(reader->run, &line, reader->line_number);
}

int gmd_mem_events_reader_finish(struct gmd_mem_events_reader *reader, struct gmd_error *error)
{
    bool is_cut = false;

    if (!reader->failure && reader->line_number == 1 && reader->length == 0)
        reader->failure = GMD_BAD_EVENT(&reader->cause, "the file is empty");
    reader->text[reader->length] = '\0';
    if (!reader->failure && reader->length > 0)
        reader->failure = take_last_line(reader, &is_cut);
    if (!reader->failure)
        reader->failure = gmd_mem_run_finish(reader->run, is_cut ? reader->line_number : 0);
    if (reader->failure)
        return explain(reader, error);
    if (is_cut)
        return GMD_FAIL(error, -ENODATA,
                        "the file is cut short in line %" PRIu64 "; its figures are incomplete",
                        reader->line_number);
    return 0;
}
