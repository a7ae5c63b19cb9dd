#include "cli/render/listing.h"

#include <stdlib.h>

#include "cli/render/allocator.h"
#include "cli/render/process.h"
#include "common/common.h"

static const struct gmd_column columns[] = {
    {"PID", .right = true},
    {"USER", .expendable = 3, .fit = gmd_fit_text, .min_width = 8},
    {"HOST", .sparse = true, .expendable = 4, .fit = gmd_fit_text, .min_width = 10},
    {"GPU", .right = true},
    {"ALLOCATED", .right = true},
    {"PEAK", .right = true, .expendable = 1},
    {"DRIVER", .right = true},
    {"FOOTPRINT", .right = true, .expendable = 2},
    {"TENSORS", .right = true, .sparse = true, .expendable = 2},
    {"TENSOR PEAK", .right = true, .sparse = true, .expendable = 9},
    {"CACHE", .right = true, .sparse = true, .expendable = 11},
    {"FRAGMENTS", .right = true, .sparse = true, .expendable = 10},
    {"MANAGED", .right = true, .sparse = true, .expendable = 6},
    {"PINNED", .right = true, .sparse = true, .expendable = 7},
    {"JOB", .sparse = true, .expendable = 8},
    {"RANK", .right = true, .sparse = true, .expendable = 5},
    {"STATE", .sparse = true},
    {"COMMAND", .fit = gmd_fit_text, .min_width = 12},
    {"NOTES", .sparse = true, .fit = gmd_fit_text, .min_width = 18},
};

struct listing {
    struct gmd_table table;
    bool has_hosts;
    bool has_states;
};

static void add_row(struct listing *listing, struct gmd_screen *screen, const struct gmd_row *row)
{
    json_object *process = row->process;
    json_object *gpu = row->gpu;
    bool is_first = gpu == gmd_item(gmd_field(process, "gpus"), 0);
    struct gmd_table *table = &listing->table;
    enum gmd_style style = gmd_field_is(process, "state", "running") ? GMD_PLAIN : GMD_DIM;
    const char *host = gmd_field_text(process, "host", NULL);
    struct gmd_label own_job =
        gmd_label("process:%s", gmd_label_id(gmd_field_int(process, "pid")).text);
    bool has_job = !gmd_field_is(process, "job", own_job.text);

    gmd_table_add(table, style, gmd_process_pid(process).text);
    gmd_table_add(table, style, gmd_label_user(gmd_field_int(process, "uid"), host).text);
    gmd_table_add(table, style, listing->has_hosts && host ? host : "-");
    gmd_table_add(table, style, gmd_process_gpu(gpu).text);
    gmd_table_add(table, style, gmd_process_size(process, gpu, "allocated_bytes").text);
    gmd_table_add(table, style, gmd_process_size(process, gpu, "peak_allocated_bytes").text);
    gmd_table_add(table, style, gmd_label_size_of(gpu, "driver_bytes").text);
    gmd_table_add(table, style, gmd_process_footprint(gpu).text);
    gmd_table_add(table, style, gmd_allocator_size(process, gpu, "tensor_bytes").text);
    gmd_table_add(table, style, gmd_allocator_size(process, gpu, "peak_tensor_bytes").text);
    gmd_table_add(table, style, gmd_allocator_size(process, gpu, "cache_bytes").text);
    gmd_table_add(table, style, gmd_allocator_size(process, gpu, "fragment_bytes").text);
    gmd_table_add(table, style, gmd_process_size(process, gpu, "managed_bytes").text);
    gmd_table_add(table, style,
                  is_first ? gmd_process_size(process, process, "pinned_bytes").text : "");
    gmd_table_add(table, style, has_job ? gmd_field_text(process, "job", "-") : "-");
    gmd_table_add(table, style, gmd_label_id(gmd_field_int(process, "rank")).text);
    gmd_table_add(table, style, listing->has_states ? gmd_process_state(process).text : "");
    gmd_table_add(table, style, gmd_process_name(process, "-"));
    gmd_process_add_flags(table, screen, process, gpu);
}

struct gmd_row *gmd_listing_rows(json_object *processes, size_t *out_n_rows)
{
    size_t n_rows = 0;
    GMD_EACH (process, processes)
        n_rows += GMD_MAX(gmd_length(gmd_field(process, "gpus")), 1);

    struct gmd_row *rows = gmd_must(calloc(n_rows + 1, sizeof(*rows)));
    struct gmd_row *row = rows;
    GMD_EACH (process, processes) {
        json_object *gpus = gmd_field(process, "gpus");
        for (size_t i = 0; i == 0 || i < gmd_length(gpus); i++)
            *row++ = (struct gmd_row){process, gmd_item(gpus, i)};
    }
    *out_n_rows = n_rows;
    return rows;
}

void gmd_draw_listing(struct gmd_screen *screen, json_object *processes, const struct gmd_row *rows,
                      size_t n_rows)
{
    struct listing listing = {.table = GMD_TABLE_INIT(columns)};

    listing.has_hosts = gmd_values_differ(processes, "host");
    GMD_EACH (process, processes)
        listing.has_states |= !gmd_field_is(process, "state", "running");
    for (size_t i = 0; i < n_rows; i++)
        add_row(&listing, screen, &rows[i]);
    gmd_table_finish(&listing.table, screen);
}
