#include "cli/top/process_list.h"

#include <stdlib.h>
#include <string.h>

#include "cli/render/process.h"
#include "common/common.h"

enum order_kind {
    GPU_SIZE,
    GPU_NUMBER,
    PROCESS_NUMBER,
    USER_NAME,
    PROCESS_NAME
};

static const struct order {
    const char *title;
    const char *field;
    enum order_kind kind;
} orders[] = {
    {"DRIVER", "driver_bytes", GPU_SIZE},
    {"ALLOCATED", "allocated_bytes", GPU_SIZE},
    {"PEAK", "peak_allocated_bytes", GPU_SIZE},
    {"PID", "pid", PROCESS_NUMBER},
    {"USER", "uid", USER_NAME},
    {"GPU", "index", GPU_NUMBER},
    {"COMMAND", NULL, PROCESS_NAME},
};

static struct gmd_label user_of(json_object *process)
{
    return gmd_label_user(gmd_field_int(process, "uid"), gmd_field_text(process, "host", NULL));
}

static int compare_field(json_object *a, json_object *b, const char *field, int sign)
{
    int64_t x = gmd_field_int(a, field);
    int64_t y = gmd_field_int(b, field);
    if ((x == GMD_UNKNOWN) != (y == GMD_UNKNOWN))
        return x == GMD_UNKNOWN ? 1 : -1; /* Last in either direction. */
    return sign * ((x > y) - (x < y));
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct gmd_process_list *list = context;
    const struct order *order = &orders[list->order];
    const struct gmd_row *a = left;
    const struct gmd_row *b = right;
    int sign = list->is_reversed ? -1 : 1;
    int r;

    if (order->kind == PROCESS_NAME)
        r = sign * strverscmp(gmd_process_name(a->process, ""), gmd_process_name(b->process, ""));
    else if (order->kind == USER_NAME)
        r = sign * strverscmp(user_of(a->process).text, user_of(b->process).text);
    else if (order->kind == PROCESS_NUMBER)
        r = compare_field(a->process, b->process, order->field, sign);
    else
        r = compare_field(a->gpu, b->gpu, order->field, order->kind == GPU_SIZE ? -sign : sign);

    if (r == 0)
        r = compare_field(a->process, b->process, "key", 1);
    return r ? r : compare_field(a->gpu, b->gpu, "index", 1);
}

/* Heap text with all that the filter may match. */
static char *describe(const struct gmd_row *row)
{
    json_object *process = row->process;
    struct gmd_label flags = {""};

    if (!gmd_field_true(process, "traced"))
        flags = gmd_label("untraced");
    else if (!gmd_field_true(process, "complete"))
        flags = gmd_label("incomplete");
    GMD_EACH (waste, gmd_field(process, "waste"))
        if (!gmd_field(waste, "gpu") ||
            gmd_field_is(row->gpu, "uuid", gmd_field_text(waste, "gpu", "")))
            flags = gmd_label("%s waste %s", flags.text, gmd_waste_name(waste).text);

    return gmd_sprintf("%s %s gpu:%s %s rank:%s %s %s", gmd_process_pid(process).text,
                       user_of(process).text, gmd_process_gpu(row->gpu).text,
                       gmd_field_text(process, "job", ""),
                       gmd_label_id(gmd_field_int(process, "rank")).text,
                       gmd_process_name(process, ""), flags.text);
}

static bool passes(const struct gmd_process_list *list, const struct gmd_row *row)
{
    if (!list->filter[0])
        return true;

    char words[GMD_FILTER_BYTES];
    char *text = describe(row);
    char *rest = memcpy(words, list->filter, sizeof(words));
    const char *word;
    do
        word = strsep(&rest, " ");
    while (word && strcasestr(text, word));
    free(text);
    return !word;
}

static bool is_same(const struct gmd_row *a, const struct gmd_row *b)
{
    /* By PID where there is one, as keys start afresh with a new daemon. */
    const char *id = gmd_field(a->process, "pid") ? "pid" : "key";
    return gmd_field_int(a->process, id) == gmd_field_int(b->process, id) &&
           gmd_field_is(a->gpu, "uuid", gmd_field_text(b->gpu, "uuid", ""));
}

void gmd_process_list_set(struct gmd_process_list *list, json_object *processes)
{
    struct gmd_row *rows = gmd_listing_rows(processes, &list->n_unfiltered);
    size_t n_rows = 0;
    for (size_t i = 0; i < list->n_unfiltered; i++)
        if (passes(list, &rows[i]))
            rows[n_rows++] = rows[i];
    qsort_r(rows, n_rows, sizeof(*rows), compare_rows, list);

    size_t cursor = n_rows ? GMD_MIN(list->cursor, n_rows - 1) : 0;
    for (size_t i = 0; list->has_moved && list->n_rows > 0 && i < n_rows; i++)
        if (is_same(&rows[i], &list->rows[list->cursor]))
            cursor = i;

    json_object_get(processes);
    json_object_put(list->processes);
    free(list->rows);
    list->processes = processes;
    list->rows = rows;
    list->n_rows = n_rows;
    list->cursor = cursor;
}

void gmd_process_list_refresh(struct gmd_process_list *list)
{
    gmd_process_list_set(list, list->processes);
}

void gmd_process_list_change_order(struct gmd_process_list *list, int step)
{
    list->order = (list->order + (step > 0 ? 1 : GMD_COUNT(orders) - 1)) % GMD_COUNT(orders);
    list->is_reversed = false;
    gmd_process_list_refresh(list);
}

struct gmd_label gmd_process_list_order_name(const struct gmd_process_list *list)
{
    const struct order *order = &orders[list->order];
    if (order->kind == GPU_SIZE)
        return gmd_label("%s, %s first", order->title, list->is_reversed ? "smallest" : "largest");
    return gmd_label("%s%s", order->title, list->is_reversed ? ", reversed" : "");
}

void gmd_process_list_move(struct gmd_process_list *list, long n_rows)
{
    long cursor = GMD_MIN((long)list->cursor + n_rows, (long)list->n_rows - 1);
    list->cursor = (size_t)GMD_MAX(cursor, 0);
    list->has_moved = true;
}

json_object *gmd_process_list_chosen(const struct gmd_process_list *list)
{
    return list->n_rows > 0 ? list->rows[list->cursor].process : NULL;
}

void gmd_process_list_deinit(struct gmd_process_list *list)
{
    json_object_put(list->processes);
    free(list->rows);
    *list = (struct gmd_process_list){0};
}
