/* Prints JSON as it goes, since the text of many stacks is far larger than their shared frames. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/answer.h"
#include "cli/base/group_rows.h"
#include "cli/base/message.h"
#include "common/map.h"
#include "common/text.h"

struct printer {
    FILE *file;
    struct gmd_map frames;             /* Of heap text, by the frame's address. */
    const struct gmd_group_rows *rows; /* NULL, or what stands for the answer's "groups". */
    char **row_frames;                 /* Their frames' texts, borrowed from the map. */
    const struct gmd_group_row *row;   /* The one being printed, or NULL. */
};

static void put_escaped(FILE *file, const char *text)
{
    while (*text) {
        const char *start = text;
        while (*text >= ' ' && *text <= '~')
            text++;
        fwrite_unlocked(start, 1, (size_t)(text - start), file);
        if (!*text)
            break;

        start = text;
        uint32_t character = gmd_text_next(&text);
        if (character < ' ')
            continue; /* JSON allows these unescaped only as blanks between tokens. */
        if (gmd_text_is_control(character) || character == GMD_REPLACEMENT_CHARACTER)
            fprintf(file, "\\u%04x", character);
        else
            fwrite_unlocked(start, 1, (size_t)(text - start), file);
    }
}

static void put_whole(FILE *file, json_object *value)
{
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    put_escaped(file, gmd_must((char *)json_object_to_json_string_ext(value, flags)));
}

static char *frame_text(struct printer *printer, json_object *frame)
{
    char **text = gmd_must(gmd_map_put(&printer->frames, (uintptr_t)frame));

    if (!*text) {
        size_t length;
        FILE *memory = gmd_must(open_memstream(text, &length));
        put_whole(memory, frame);
        fclose(memory);
    }
    return gmd_must(*text);
}

static void put_row_frames(const struct printer *printer)
{
    fputc_unlocked('[', printer->file);
    for (size_t i = 0; i < printer->row->n_frames; i++) {
        if (i > 0)
            fputc_unlocked(',', printer->file);
        fputs_unlocked(printer->row_frames[printer->row->frames[i]], printer->file);
    }
    fputc_unlocked(']', printer->file);
}

static void put_key(FILE *file, const char *key)
{
    const char *end = key;
    while ((*end >= 'a' && *end <= 'z') || *end == '_')
        end++;
    if (*end == '\0') {
        fputc_unlocked('"', file);
        fputs_unlocked(key, file);
        fputs_unlocked("\":", file);
        return;
    }

    json_object *text = gmd_must(json_object_new_string(key));
    put_whole(file, text);
    fputc_unlocked(':', file);
    json_object_put(text);
}

static void put_value(struct printer *printer, json_object *value, bool has_frames);

/* NOLINTNEXTLINE(misc-no-recursion): a row has no rows. */
static void put_rows(struct printer *printer)
{
    const struct gmd_group_rows *rows = printer->rows;

    printer->rows = NULL;
    printer->row_frames = gmd_must(calloc(gmd_length(rows->frames) + 1, sizeof(char *)));
    for (size_t i = 0; i < gmd_length(rows->frames); i++)
        printer->row_frames[i] = frame_text(printer, gmd_item(rows->frames, i));

    fputc_unlocked('[', printer->file);
    for (size_t i = 0; i < rows->n_items; i++) {
        struct gmd_group_row bare = rows->items[i];
        bare.n_frames = 0;
        json_object *group = gmd_group_row_unpack(rows, &bare);
        if (i > 0)
            fputc_unlocked(',', printer->file);
        printer->row = &rows->items[i];
        put_value(printer, group, false);
        json_object_put(group);
    }
    fputc_unlocked(']', printer->file);
    printer->row = NULL;
    free(printer->row_frames);
}

/* NOLINTNEXTLINE(misc-no-recursion): json-c's parser has bounded the depth. */
static void put_value(struct printer *printer, json_object *value, bool has_frames)
{
    FILE *file = printer->file;

    if (has_frames && printer->row) {
        put_row_frames(printer);
    } else if (json_object_is_type(value, json_type_array)) {
        fputc_unlocked('[', file);
        for (size_t i = 0, n_items = gmd_length(value); i < n_items; i++) {
            json_object *item = json_object_array_get_idx(value, i);
            if (i > 0)
                fputc_unlocked(',', file);
            if (has_frames && item)
                fputs_unlocked(frame_text(printer, item), file);
            else
                put_value(printer, item, false);
        }
        fputc_unlocked(']', file);
    } else if (json_object_is_type(value, json_type_object)) {
        const char *separator = "";
        struct json_object_iter field;
        fputc_unlocked('{', file);
        json_object_object_foreachC (value, field) {
            fputs_unlocked(separator, file);
            put_key(file, field.key);
            if (printer->rows && !field.val && strcmp(field.key, "groups") == 0)
                put_rows(printer);
            else
                put_value(printer, field.val, strcmp(field.key, "frames") == 0);
            separator = ",";
        }
        fputc_unlocked('}', file);
    } else if (json_object_is_type(value, json_type_int) &&
               json_object_get_int64(value) < INT64_MAX) {
        fprintf(file, "%" PRId64, json_object_get_int64(value));
    } else {
        put_whole(file, value);
    }
}

static void print(FILE *file, json_object *answer, const struct gmd_group_rows *rows)
{
    struct printer printer = {.file = file, .frames = GMD_MAP_INIT(char *), .rows = rows};
    size_t cursor = 0;

    flockfile(file);
    put_value(&printer, answer, false);
    fputc_unlocked('\n', file);
    funlockfile(file);
    for (char **text; (text = gmd_map_next(&printer.frames, &cursor));)
        free(*text);
    gmd_map_deinit(&printer.frames);
}

void gmd_answer_print(FILE *file, json_object *answer)
{
    print(file, answer, NULL);
}

int gmd_answer_print_packed(FILE *file, json_object *answer, struct gmd_error *error)
{
    struct gmd_group_rows rows;
    int r = gmd_group_rows_take(&rows, answer, error);
    if (r < 0)
        return r;

    gmd_set(answer, "groups", NULL);
    print(file, answer, &rows);
    gmd_group_rows_deinit(&rows);
    return 0;
}

void gmd_answer_print_text(FILE *file, const char *text)
{
    flockfile(file);
    put_escaped(file, text);
    fputc_unlocked('\n', file);
    funlockfile(file);
}
