#include "cli/analysis/difference.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/message.h"
#include "common/common.h"

static char *identify(json_object *group)
{
    char *identity = NULL;
    size_t length;
    FILE *out = gmd_must(open_memstream(&identity, &length));
    json_object *frames = gmd_field(group, "frames");

    /* The program's own name stays out of it, as two builds often differ in that. */
    const char *library = gmd_field_text(group, "library", "");
    if (!gmd_field_is(gmd_item(frames, 0), "library", library))
        fprintf(out, "%s\n", library);
    /* Names alone would take a region "a/b" for "b" inside "a". */
    fprintf(out, "%zu\n", gmd_length(gmd_field(group, "region")));
    if (gmd_length(frames) == 0)
        fputs(gmd_field_text(group, "name", ""), out);
    GMD_EACH (frame, frames) {
        const char *function = gmd_field_text(frame, "function", "");
        const char *file = gmd_field_text(frame, "file", NULL);
        int64_t place = file ? gmd_field_int(frame, "line") : gmd_field_int(frame, "offset");
        fprintf(out, "%s\t%s\t%" PRId64 "\n", function,
                basename(file ? file : gmd_field_text(frame, "library", "")),
                file || !*function ? place : 0);
    }
    fclose(out);
    return gmd_must(identity);
}

static json_object *find_or_add(json_object *changes, json_object *group)
{
    static const char *const shared[] = {"name", "library", "caching_allocator", "truncated",
                                         "frames"};
    static const char *const figures[] = {"bytes",        "count",       "before_bytes",
                                          "before_count", "after_bytes", "after_count"};
    char *identity = identify(group);
    json_object *change = gmd_field(changes, identity);

    if (!change) {
        change = gmd_object_new();
        for (size_t i = 0; i < GMD_COUNT(figures); i++)
            gmd_set_int(change, figures[i], 0);
        for (size_t i = 0; i < GMD_COUNT(shared); i++)
            gmd_share(change, group, shared[i]);
        gmd_set(changes, identity, change);
    }
    free(identity);
    return change;
}

static void accumulate(json_object *changes, json_object *answer, const char *bytes_field,
                       const char *count_field)
{
    GMD_EACH (group, gmd_field(answer, "groups")) {
        json_object *change = find_or_add(changes, group);
        gmd_set_int(change, bytes_field,
                    gmd_add(gmd_field_int(change, bytes_field), gmd_field_int(group, "bytes")));
        gmd_set_int(change, count_field,
                    gmd_add(gmd_field_int(change, count_field), gmd_field_int(group, "count")));
    }
}

static int64_t subtract(int64_t a, int64_t b)
{
    return b == GMD_UNKNOWN ? GMD_UNKNOWN : gmd_add(a, -b);
}

static int by_size_of_change(const void *left, const void *right)
{
    json_object *groups[] = {*(json_object *const *)left, *(json_object *const *)right};
    int64_t a = GMD_MAX(gmd_field_int(groups[0], "bytes"), -INT64_MAX);
    int64_t b = GMD_MAX(gmd_field_int(groups[1], "bytes"), -INT64_MAX);

    if (imaxabs(a) != imaxabs(b))
        return imaxabs(a) > imaxabs(b) ? -1 : 1;
    if (a != b)
        return a > b ? -1 : 1;
    return strcmp(gmd_field_text(groups[0], "name", ""), gmd_field_text(groups[1], "name", ""));
}

static json_object *describe_side(json_object *answer)
{
    static const char *const fields[] = {"pid",     "clock", "complete",   "incomplete_reason",
                                         "at",      "time",  "exact_time", "space",
                                         "sampled", "bytes"};
    json_object *side = gmd_object_new();
    for (size_t i = 0; i < GMD_COUNT(fields); i++)
        gmd_share(side, answer, fields[i]);
    return side;
}

json_object *gmd_difference_new(json_object *before, json_object *after)
{
    json_object *changes = gmd_object_new();
    accumulate(changes, after, "after_bytes", "after_count");
    accumulate(changes, before, "before_bytes", "before_count");

    json_object *groups = gmd_list_new();
    struct json_object_iter entry;
    json_object_object_foreachC (changes, entry) {
        json_object *change = entry.val;
        int64_t bytes =
            subtract(gmd_field_int(change, "after_bytes"), gmd_field_int(change, "before_bytes"));
        int64_t count =
            subtract(gmd_field_int(change, "after_count"), gmd_field_int(change, "before_count"));
        gmd_set_int(change, "bytes", bytes);
        gmd_set_int(change, "count", count);
        if (bytes != 0 || count != 0)
            gmd_append(groups, json_object_get(change));
    }
    json_object_put(changes);
    json_object_array_sort(groups, by_size_of_change);

    json_object *answer = gmd_answer_new();
    gmd_set_bool(answer, "complete",
                 gmd_field_true(before, "complete") && gmd_field_true(after, "complete"));
    gmd_share(answer, after, "space");
    gmd_share(answer, after, "by");
    gmd_set(answer, "before", describe_side(before));
    gmd_set(answer, "after", describe_side(after));
    gmd_set_int(answer, "bytes",
                subtract(gmd_field_int(after, "bytes"), gmd_field_int(before, "bytes")));
    gmd_set(answer, "groups", groups);
    return answer;
}
