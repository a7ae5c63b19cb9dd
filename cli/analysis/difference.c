#include "cli/analysis/difference.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/allocators/allocators.h"
#include "cli/base/group_rows.h"
#include "cli/base/message.h"
#include "common/common.h"
#include "common/hash_word.h"
#include "common/map.h"

enum side {
    BEFORE,
    AFTER,
    N_SIDES,
};

struct change {
    const struct gmd_group_rows *rows; /* These three are of the first row that matched. */
    const struct gmd_group_row *row;
    const char *name;
    int64_t bytes[N_SIDES];
    int64_t count[N_SIDES];
};

struct changes {
    struct change *items; /* With room for every row of both sides. */
    size_t n_items;
    struct gmd_map numbers; /* Of size_t, from 1, by identity. */
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return gmd_hash(text, strlen(text), seed);
}

static uint64_t identify_frame(json_object *frame)
{
    const char *function = gmd_field_text(frame, "function", "");
    const char *file = gmd_field_text(frame, "file", NULL);
    int64_t place = file ? gmd_field_int(frame, "line") : gmd_field_int(frame, "offset");

    return hash_text(function,
                     hash_text(basename(file ? file : gmd_field_text(frame, "library", "")),
                               file || !*function ? (uint64_t)place : 0));
}

static uint64_t identify(const struct gmd_group_rows *rows, const struct gmd_group_row *row,
                         const uint64_t *frame_identities)
{
    /* The program's own name stays out of it, as two builds often differ in that. */
    const char *library = gmd_field_text(row->fields, "library", "");
    json_object *first = row->n_frames > 0 ? gmd_item(rows->frames, row->frames[0]) : NULL;
    /* Names alone would take a region "a/b" for "b" inside "a". */
    uint64_t hash = hash_text(gmd_field_is(first, "library", library) ? "" : library,
                              gmd_hash_word(gmd_length(gmd_field(row->fields, "region")), 0));

    if (row->n_frames == 0)
        return hash_text(gmd_field_text(row->fields, "name", ""), hash);
    for (size_t i = 0; i < row->n_frames; i++)
        hash = gmd_hash_word(frame_identities[row->frames[i]], hash);
    return hash;
}

static void accumulate(struct changes *changes, const struct gmd_group_rows *rows, enum side side)
{
    uint64_t *identities = gmd_must(calloc(gmd_length(rows->frames) + 1, sizeof(*identities)));
    GMD_EACH (frame, rows->frames)
        identities[frame_index] = identify_frame(frame);

    for (size_t i = 0; i < rows->n_items; i++) {
        const struct gmd_group_row *row = &rows->items[i];
        size_t *number = gmd_must(gmd_map_put(&changes->numbers, identify(rows, row, identities)));
        if (*number == 0) {
            changes->items[changes->n_items++] = (struct change){
                .rows = rows, .row = row, .name = gmd_field_text(row->fields, "name", "")};
            *number = changes->n_items;
        }
        struct change *change = &changes->items[*number - 1];
        change->bytes[side] = gmd_add(change->bytes[side], row->bytes);
        change->count[side] = gmd_add(change->count[side], row->count);
    }
    free(identities);
}

static int64_t subtract(int64_t a, int64_t b)
{
    return b == GMD_UNKNOWN ? GMD_UNKNOWN : gmd_add(a, -b);
}

static int64_t rise(const int64_t figures[static N_SIDES])
{
    return subtract(figures[AFTER], figures[BEFORE]);
}

static bool has_changed(const struct change *change)
{
    return rise(change->bytes) != 0 ||
           (rise(change->count) != 0 && rise(change->count) != GMD_UNKNOWN);
}

static int by_size_of_change(const void *left, const void *right)
{
    const struct change *changes[] = {left, right};
    int64_t a = GMD_MAX(rise(changes[0]->bytes), -INT64_MAX);
    int64_t b = GMD_MAX(rise(changes[1]->bytes), -INT64_MAX);

    if (imaxabs(a) != imaxabs(b))
        return imaxabs(a) > imaxabs(b) ? -1 : 1;
    if (a != b)
        return a > b ? -1 : 1;
    return strcmp(changes[0]->name, changes[1]->name);
}

static json_object *describe_change(const struct change *change)
{
    static const char *const shared[] = {"name", "tensors", "library", "caching_allocator",
                                         "truncated"};
    json_object *group = gmd_object_new();

    gmd_set_int(group, "bytes", rise(change->bytes));
    gmd_set_int(group, "count", rise(change->count));
    gmd_set_int(group, "before_bytes", change->bytes[BEFORE]);
    gmd_set_int(group, "before_count", change->count[BEFORE]);
    gmd_set_int(group, "after_bytes", change->bytes[AFTER]);
    gmd_set_int(group, "after_count", change->count[AFTER]);
    for (size_t i = 0; i < GMD_COUNT(shared); i++)
        gmd_share(group, change->row->fields, shared[i]);
    if (gmd_field(change->row->fields, "share"))
        gmd_share(group, change->row->fields, "share");
    gmd_set(group, "frames", gmd_group_row_frames(change->rows, change->row));
    return group;
}

static void add_changes(json_object *answer, const struct gmd_group_rows sides[static N_SIDES],
                        size_t top)
{
    size_t n_rows = sides[BEFORE].n_items + sides[AFTER].n_items;
    struct changes changes = {.items = gmd_must(calloc(n_rows + 1, sizeof(*changes.items))),
                              .numbers = GMD_MAP_INIT(size_t)};
    accumulate(&changes, &sides[AFTER], AFTER);
    accumulate(&changes, &sides[BEFORE], BEFORE);

    size_t n_changed = 0;
    for (size_t i = 0; i < changes.n_items; i++)
        if (has_changed(&changes.items[i]))
            changes.items[n_changed++] = changes.items[i];
    qsort(changes.items, n_changed, sizeof(*changes.items), by_size_of_change);

    json_object *groups = gmd_list_new();
    int64_t omitted_bytes = 0;
    for (size_t i = 0; i < n_changed; i++) {
        if (i < top)
            gmd_append(groups, describe_change(&changes.items[i]));
        else
            omitted_bytes = gmd_add(omitted_bytes, rise(changes.items[i].bytes));
    }
    gmd_set(answer, "groups", groups);
    gmd_set_int(answer, "n_omitted", (int64_t)(n_changed - gmd_length(groups)));
    gmd_set_int(answer, "omitted_bytes", omitted_bytes);
    gmd_map_deinit(&changes.numbers);
    free(changes.items);
}

static json_object *describe_side(json_object *answer)
{
    static const char *const fields[] = {
        "pid",  "lost_detail", "clock",      "complete", "incomplete_reason", "at",
        "time", "exact_time",  "adds_peaks", "space",    "sampled",           "bytes"};
    static const char *const optional[] = {"thinned_captures", "n_processes", "roles"};
    json_object *side = gmd_object_new();
    for (size_t i = 0; i < GMD_COUNT(fields); i++)
        gmd_share(side, answer, fields[i]);
    for (size_t i = 0; i < GMD_COUNT(optional); i++)
        if (gmd_field(answer, optional[i]))
            gmd_share(side, answer, optional[i]);
    GMD_EACH_FRAMEWORK (framework)
        gmd_share(side, answer, framework->key);
    return side;
}

static json_object *describe_sides(json_object *before, json_object *after)
{
    json_object *answer = gmd_answer_new();
    gmd_set_bool(answer, "complete",
                 gmd_field_true(before, "complete") && gmd_field_true(after, "complete"));
    gmd_share(answer, after, "space");
    gmd_share(answer, after, "by");
    gmd_set(answer, "before", describe_side(before));
    gmd_set(answer, "after", describe_side(after));
    gmd_set_int(answer, "bytes",
                subtract(gmd_field_int(after, "bytes"), gmd_field_int(before, "bytes")));
    return answer;
}

int gmd_difference_new(json_object **out, json_object *before, json_object *after, size_t top,
                       struct gmd_error *error)
{
    struct gmd_group_rows sides[N_SIDES] = {0};

    int r = gmd_group_rows_take(&sides[BEFORE], before, error);
    if (r == 0)
        r = gmd_group_rows_take(&sides[AFTER], after, error);
    if (r == 0) {
        *out = describe_sides(before, after);
        add_changes(*out, sides, top);
    }
    gmd_group_rows_deinit(&sides[BEFORE]);
    gmd_group_rows_deinit(&sides[AFTER]);
    return r;
}
