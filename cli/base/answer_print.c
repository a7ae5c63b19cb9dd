/* Prints JSON as it goes, since the text of many stacks is far larger than their shared frames. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/answer.h"
#include "cli/base/message.h"
#include "common/map.h"
#include "common/text.h"

struct printer {
    FILE *file;
    struct gmd_map frames; /* Of heap text, by the frame's address. */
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

static void put_frame(struct printer *printer, json_object *frame)
{
    char **text = gmd_must(gmd_map_put(&printer->frames, (uintptr_t)frame));

    if (!*text) {
        size_t length;
        FILE *memory = gmd_must(open_memstream(text, &length));
        put_whole(memory, frame);
        fclose(memory);
    }
    fputs_unlocked(gmd_must(*text), printer->file);
}

static void put_key(FILE *file, const char *key)
{
    if (key[strspn(key, "abcdefghijklmnopqrstuvwxyz_")] == '\0') {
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

/* NOLINTNEXTLINE(misc-no-recursion): json-c's parser has bounded the depth. */
static void put_value(struct printer *printer, json_object *value, bool has_frames)
{
    FILE *file = printer->file;

    if (json_object_is_type(value, json_type_array)) {
        fputc_unlocked('[', file);
        for (size_t i = 0, n_items = gmd_length(value); i < n_items; i++) {
            json_object *item = json_object_array_get_idx(value, i);
            if (i > 0)
                fputc_unlocked(',', file);
            if (has_frames && item)
                put_frame(printer, item);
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

void gmd_answer_print(FILE *file, json_object *answer)
{
    struct printer printer = {.file = file, .frames = GMD_MAP_INIT(char *)};
    size_t cursor = 0;

    flockfile(file);
    put_value(&printer, answer, false);
    fputc_unlocked('\n', file);
    funlockfile(file);
    for (char **text; (text = gmd_map_next(&printer.frames, &cursor));)
        free(*text);
    gmd_map_deinit(&printer.frames);
}

void gmd_answer_print_text(FILE *file, const char *text)
{
    flockfile(file);
    put_escaped(file, text);
    fputc_unlocked('\n', file);
    funlockfile(file);
}
