#include "cli/base/group_rows.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/base/message.h"
#include "common/common.h"

#define ROW_NUMBERS 6U /* Before its frames. */

/* Steps over the number and its comma. One that is too large stops at INT64_MAX, as in json-c. */
static bool read_number(const char **text, int64_t *out)
{
    const char *at = *text;
    int64_t value = 0;

    for (; *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *at - '0', &value))
            value = INT64_MAX;
    if (at == *text)
        return false;
    *text = at + (*at == ',');
    *out = value;
    return true;
}

static bool read_rows(struct gmd_group_rows *rows, const char *text)
{
    size_t n_numbers = 1;
    for (const char *at = text; *at; at++)
        n_numbers += *at == ',';
    rows->items = gmd_must(calloc(n_numbers / ROW_NUMBERS + 1, sizeof(*rows->items)));
    rows->indexes = gmd_must(calloc(n_numbers, sizeof(*rows->indexes)));

    int64_t n_known = (int64_t)gmd_length(rows->frames);
    for (uint32_t *next = rows->indexes; *text;) {
        struct gmd_group_row row = {.frames = next};
        int64_t index;
        int64_t n_frames;
        if (!read_number(&text, &index) || !read_number(&text, &row.bytes) ||
            !read_number(&text, &row.count) || !read_number(&text, &row.reclaimed_bytes) ||
            !read_number(&text, &row.bytes_per_second) || !read_number(&text, &n_frames))
            return false;
        row.fields = gmd_item(rows->templates, (size_t)index);
        if (!json_object_is_type(row.fields, json_type_object))
            return false;
        if (!gmd_field(row.fields, "count"))
            row.count = GMD_UNKNOWN;

        for (; row.n_frames < (size_t)n_frames; row.n_frames++) {
            if (!read_number(&text, &index) || index >= n_known)
                return false;
            *next++ = (uint32_t)index;
        }
        rows->items[rows->n_items++] = row;
    }
    return true;
}

static void list_groups(struct gmd_group_rows *rows)
{
    size_t n_frames = 0;
    GMD_EACH (group, rows->templates)
        n_frames += gmd_length(gmd_field(group, "frames"));
    rows->items = gmd_must(calloc(gmd_length(rows->templates) + 1, sizeof(*rows->items)));
    rows->indexes = gmd_must(calloc(n_frames + 1, sizeof(*rows->indexes)));
    rows->frames = gmd_list_new();

    uint32_t next = 0;
    GMD_EACH (group, rows->templates) {
        struct gmd_group_row *row = &rows->items[rows->n_items++];
        *row = (struct gmd_group_row){
            .fields = group,
            .bytes = gmd_field_int(group, "bytes"),
            .count = gmd_field_int(group, "count"),
            .reclaimed_bytes = GMD_MAX(gmd_field_int(group, "reclaimed_bytes"), 0),
            .bytes_per_second = GMD_MAX(gmd_field_int(group, "bytes_per_second"), 0),
            .frames = &rows->indexes[next]};
        GMD_EACH (frame, gmd_field(group, "frames")) {
            gmd_append(rows->frames, json_object_get(frame));
            rows->indexes[next] = next;
            next++;
            row->n_frames++;
        }
    }
}

int gmd_group_rows_take(struct gmd_group_rows *rows, json_object *answer, struct gmd_error *error)
{
    json_object *packed = gmd_field(answer, "packed_groups");
    if (!packed) {
        *rows = (struct gmd_group_rows){.templates = json_object_get(gmd_field(answer, "groups"))};
        list_groups(rows);
        json_object_object_del(answer, "groups");
        return 0;
    }

    *rows = (struct gmd_group_rows){.frames = json_object_get(gmd_field(packed, "frames")),
                                    .templates = json_object_get(gmd_field(packed, "templates"))};
    bool is_whole = read_rows(rows, gmd_field_text(packed, "rows", ""));
    json_object_object_del(answer, "packed_groups");
    if (is_whole)
        return 0;
    gmd_group_rows_deinit(rows);
    return GMD_FAIL(error, -EPROTO, "the groups of the answer are damaged");
}

void gmd_group_rows_deinit(struct gmd_group_rows *rows)
{
    json_object_put(rows->frames);
    json_object_put(rows->templates);
    free(rows->items);
    free(rows->indexes);
    *rows = (struct gmd_group_rows){0};
}

json_object *gmd_group_row_frames(const struct gmd_group_rows *rows,
                                  const struct gmd_group_row *row)
{
    json_object *frames = gmd_must(json_object_new_array_ext((int)row->n_frames + 1));

    for (size_t i = 0; i < row->n_frames; i++)
        gmd_append(frames,
                   json_object_get(json_object_array_get_idx(rows->frames, row->frames[i])));
    return frames;
}

json_object *gmd_group_row_unpack(const struct gmd_group_rows *rows,
                                  const struct gmd_group_row *row)
{
    json_object *group = gmd_object_new();
    struct json_object_iter field;

    json_object_object_foreachC (row->fields, field)
        gmd_set(group, field.key, json_object_get(field.val));
    gmd_set_int(group, "bytes", row->bytes);
    gmd_set_int(group, "count", row->count);
    if (row->reclaimed_bytes > 0)
        gmd_set_int(group, "reclaimed_bytes", row->reclaimed_bytes);
    if (row->bytes_per_second > 0)
        gmd_set_int(group, "bytes_per_second", row->bytes_per_second);
    gmd_set(group, "frames", gmd_group_row_frames(rows, row));
    return group;
}

int gmd_groups_unpack(json_object *answer, struct gmd_error *error)
{
    if (!gmd_field(answer, "packed_groups"))
        return 0;

    struct gmd_group_rows rows;
    int r = gmd_group_rows_take(&rows, answer, error);
    if (r < 0)
        return r;

    json_object *groups = gmd_list_new();
    for (size_t i = 0; i < rows.n_items; i++)
        gmd_append(groups, gmd_group_row_unpack(&rows, &rows.items[i]));
    gmd_set(answer, "groups", groups);
    gmd_group_rows_deinit(&rows);
    return 0;
}
