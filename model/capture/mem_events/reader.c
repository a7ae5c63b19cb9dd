/* Turns the bytes of one kokkos-tools .mem_events file into events. The contract is in feed.h. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/lines.h"
#include "model/capture/mem_events/mem_events.h"

struct gmd_mem_events_reader {
    struct gmd_mem_run *run;
    int failure;
    struct gmd_error cause;
    struct gmd_lines lines;
};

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

static int take_line(void *run, char *text, uint64_t number, struct gmd_error *error)
{
    struct gmd_mem_line line;

    int r = gmd_mem_line_parse(&line, text, error);
    return r < 0 ? r : gmd_mem_run_add(run, &line, number);
}

static uint64_t line_number(const struct gmd_mem_events_reader *reader)
{
    return reader->lines.n_taken + 1;
}

static int explain(const struct gmd_mem_events_reader *reader, struct gmd_error *error)
{
    return GMD_FAIL(error, reader->failure, "line %" PRIu64 ": %.400s", line_number(reader),
                    reader->cause.message);
}

int gmd_mem_events_reader_feed(struct gmd_mem_events_reader *reader, const uint8_t *data,
                               size_t size_bytes, struct gmd_error *error)
{
    if (!reader->failure)
        reader->failure = gmd_lines_feed(&reader->lines, data, size_bytes, take_line, reader->run,
                                         &reader->cause);
    return reader->failure ? explain(reader, error) : 0;
}

/* The tool ends every line, but an editor may not. So a last line is whole if it shows so. */
static int take_last_line(struct gmd_mem_events_reader *reader, bool *out_is_cut)
{
    struct gmd_mem_line line;
    char *text = gmd_lines_rest(&reader->lines);
    char first = text[strspn(text, " \t")];

    *out_is_cut = true;
    if (gmd_mem_line_parse(&line, text, &reader->cause) < 0)
        return (first >= '0' && first <= '9') ? 0 : -EBADMSG;

    if (line.op == GMD_MEM_NOTHING)
        *out_is_cut = first == '#' && line_number(reader) <= 2;
    else
        *out_is_cut = line.op != GMD_MEM_PUSH && line.op != GMD_MEM_POP &&
                      !gmd_mem_run_confirms(reader->run, &line);
    return gmd_mem_run_add(reader->run, &line, line_number(reader));
}

int gmd_mem_events_reader_finish(struct gmd_mem_events_reader *reader, struct gmd_error *error)
{
    bool is_cut = false;

    if (!reader->failure && line_number(reader) == 1 && reader->lines.length == 0)
        reader->failure = GMD_BAD_EVENT(&reader->cause, "the file is empty");

    if (!reader->failure && reader->lines.length > 0)
        reader->failure = take_last_line(reader, &is_cut);
    if (!reader->failure)
        reader->failure = gmd_mem_run_finish(reader->run, is_cut ? line_number(reader) : 0);
    if (reader->failure)
        return explain(reader, error);
    if (is_cut)
        return GMD_FAIL(error, -ENODATA,
                        "the file is cut short in line %" PRIu64 "; its figures are incomplete",
                        line_number(reader));
    return 0;
}
