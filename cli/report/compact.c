#include "cli/report/compact.h"

#include <stdlib.h>
#include <string.h>

#include "cli/render/breakdown.h"
#include "cli/render/fit.h"

#define MAX_TEXT_WIDTH 1000U
#define SHORT_SYMBOL_WIDTH 80U
#define MAX_ARGUMENTS 64U

void gmd_compactor_init(struct gmd_compactor *compactor, json_object *report)
{
    *compactor = (struct gmd_compactor){gmd_list_new(), gmd_object_new(), gmd_object_new()};
    gmd_set(report, "frames", compactor->frames);
    gmd_set(report, "meanings", compactor->meanings);
}

void gmd_compactor_deinit(struct gmd_compactor *compactor)
{
    json_object_put(compactor->indexes);
    *compactor = (struct gmd_compactor){0};
}

static void compact_text(json_object *value)
{
    char *text = gmd_printable(json_object_get_string(value));
    gmd_fit_text(text, MAX_TEXT_WIDTH);
    if (strcmp(text, json_object_get_string(value)) != 0)
        gmd_must(json_object_set_string(value, text) ? value : NULL);
    free(text);
}

static void add_short_symbol(json_object *object, const char *field)
{
    const char *symbol = gmd_field_text(object, field, "");
    if (strlen(symbol) <= SHORT_SYMBOL_WIDTH)
        return;

    char *text = gmd_printable(symbol);
    gmd_fit_symbol(text, SHORT_SYMBOL_WIDTH);
    gmd_set_text(object, "short", text);
    free(text);
}

static json_object *find_index(struct gmd_compactor *compactor, json_object *frame)
{
    const char *key = gmd_must((char *)json_object_to_json_string_ext(frame, 0));
    json_object *index = gmd_field(compactor->indexes, key);
    if (index)
        return index;

    index = gmd_must(json_object_new_int64((int64_t)gmd_length(compactor->frames)));
    gmd_set(compactor->indexes, key, index);
    gmd_append(compactor->frames, json_object_get(frame));
    add_short_symbol(frame, "function");
    struct json_object_iter field;
    json_object_object_foreachC (frame, field) {
        if (json_object_is_type(field.val, json_type_string))
            compact_text(field.val);
    }
    return index;
}

/* Stacks share their frames, so each remembers its index, which the compactor holds. */
static json_object *index_of(struct gmd_compactor *compactor, json_object *frame)
{
    if (!json_object_get_userdata(frame))
        json_object_set_userdata(frame, find_index(compactor, frame), NULL);
    return json_object_get_userdata(frame);
}

static void compact_fields(struct gmd_compactor *compactor, json_object *object, const char *host)
{
    json_object *frames = gmd_field(object, "frames");
    GMD_EACH (frame, frames)
        if (json_object_is_type(frame, json_type_object))
            json_object_array_put_idx(frames, frame_index,
                                      json_object_get(index_of(compactor, frame)));

    if (gmd_field(object, "uid"))
        gmd_set_text(object, "user", gmd_label_user(gmd_field_int(object, "uid"), host).text);
    if (gmd_field(object, "mangled_name")) {
        json_object_object_del(object, "mangled_name");
        add_short_symbol(object, "name");
    }
    json_object *arguments = gmd_field(object, "arguments");
    if (gmd_length(arguments) > MAX_ARGUMENTS) {
        gmd_truncate(arguments, MAX_ARGUMENTS);
        gmd_append(arguments, gmd_must(json_object_new_string("...")));
    }
    json_object *parts = gmd_field(object, "breakdown_bytes");
    struct json_object_iter part;
    if (json_object_is_type(parts, json_type_object))
        json_object_object_foreachC (parts, part)
            gmd_set_text(compactor->meanings, part.key, gmd_breakdown_meaning(part.key));
}

/* NOLINTNEXTLINE(misc-no-recursion): json-c's parser has bounded the depth. */
static void compact(struct gmd_compactor *compactor, json_object *value, const char *host)
{
    if (json_object_is_type(value, json_type_string))
        compact_text(value);
    for (size_t i = 0; i < gmd_length(value); i++)
        compact(compactor, gmd_item(value, i), host);
    if (!json_object_is_type(value, json_type_object))
        return;

    /* The holders of an OOM are on its host. A copy, as the text is about to change. */
    struct gmd_label own_host = gmd_label("%s", gmd_field_text(value, "host", host));
    compact_fields(compactor, value, own_host.text);
    struct json_object_iter field;
    json_object_object_foreachC (value, field)
        compact(compactor, field.val, own_host.text);
}

void gmd_compact(struct gmd_compactor *compactor, json_object *value)
{
    compact(compactor, value, "");
}
