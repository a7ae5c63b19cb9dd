#include "cli/commands/commands.h"
#include "cli/render/process.h"
#include "cli/render/render.h"
#include "cli/source/source.h"

#define BAR_WIDTH 10U

static const struct gmd_column columns[] = {
    {"HOST", .sparse = true, .fit = gmd_fit_text, .min_width = 10},
    {"GPU", .right = true},
    {"NAME", .expendable = 1, .fit = gmd_fit_text, .min_width = 12},
    {"USED", .right = true},
    {"", .sparse = true, .expendable = 6},
    {"FREE", .right = true},
    {"TOTAL", .right = true, .expendable = 3},
    {"PEAK", .right = true, .expendable = 4},
    {"ALLOCATED", .right = true},
    {"BUSY", .right = true, .expendable = 5},
    {"PROCS", .right = true, .expendable = 2},
    {"UUID", .expendable = 7},
};

static struct gmd_label allocated(struct gmd_screen *screen, json_object *device)
{
    struct gmd_label size = gmd_process_size(device, device, "allocated_bytes");
    if (gmd_field_int(device, "n_untraced") > 0)
        return gmd_label("%s[%zu]", size.text,
                         gmd_screen_note(screen, "Untraced processes count in USED, but not in "
                                                 "ALLOCATED. 'gpumemctl ps' lists them."));
    if (!gmd_field_true(device, "complete"))
        return gmd_label("%s[%zu]", size.text,
                         gmd_screen_note(screen, "A process's figures are incomplete. "
                                                 "'gpumemctl ps' says why."));
    return size;
}

static void add_row(struct gmd_table *table, struct gmd_screen *screen, json_object *device,
                    bool is_total, bool has_hosts)
{
    enum gmd_style style = is_total ? GMD_BOLD : GMD_PLAIN;
    int64_t used_bytes = gmd_field_int(device, "used_bytes");
    int64_t total_bytes = gmd_field_int(device, "total_bytes");
    int64_t busy = gmd_field_int(device, "utilization_percent");

    gmd_table_add(table, style, has_hosts ? gmd_field_text(device, "host", "") : "");
    gmd_table_add(table, style, is_total ? "all" : gmd_process_gpu(device).text);
    gmd_table_add(table, style, is_total ? "" : gmd_field_text(device, "name", "-"));
    gmd_table_add(table, style, gmd_label_size(used_bytes).text);
    gmd_table_add(table, GMD_ACCENT,
                  gmd_label_bar(screen, used_bytes, total_bytes, BAR_WIDTH).text);
    gmd_table_add(table, style, gmd_label_size_of(device, "free_bytes").text);
    gmd_table_add(table, style, gmd_label_size(total_bytes).text);
    gmd_table_add(table, style, gmd_label_size_of(device, "peak_used_bytes").text);
    gmd_table_add(table, style, allocated(screen, device).text);
    gmd_table_addf(table, style, "%s%s", is_total ? "" : gmd_label_id(busy).text,
                   busy >= 0 ? "%" : "");
    gmd_table_add(table, style, gmd_label_count(gmd_field_int(device, "n_processes")).text);
    gmd_table_add(
        table, GMD_DIM,
        gmd_field_text(gmd_field(device, "mig"), "uuid", gmd_field_text(device, "uuid", "")));
}

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    json_object *devices = gmd_field(answer, "devices");
    const char *nvml_error = gmd_field_text(answer, "nvml_error", NULL);
    struct gmd_table table = GMD_TABLE_INIT(columns);
    bool has_hosts = gmd_values_differ(devices, "host");

    GMD_EACH (device, devices)
        add_row(&table, screen, device, false, has_hosts);
    if (gmd_length(devices) > 1)
        add_row(&table, screen, gmd_field(answer, "totals"), true, has_hosts);

    if (gmd_length(devices) > 0)
        gmd_table_finish(&table, screen);
    else
        gmd_screen_say(screen, GMD_PLAIN, 0, "No GPU %s.",
                       GMD_GIVEN(options, GPU) ? "matches" : "is known");
    json_object *errors = gmd_field(answer, "gpu_errors");
    bool is_said = false;
    GMD_EACH (error, errors) {
        gmd_screen_say(screen, gmd_field_true(error, "failed") ? GMD_BAD : GMD_WARNING, 0, "%s%s%s",
                       has_hosts ? gmd_field_text(error, "host", "-") : "", has_hosts ? ": " : "",
                       gmd_field_text(error, "message", "-"));
        is_said |= nvml_error && gmd_field_is(error, "message", nvml_error);
    }
    if (nvml_error && !is_said)
        gmd_screen_say(screen, GMD_WARNING, 0, "The driver's figures are unknown: %s", nvml_error);
}

static int devices_main(struct gmd_options *options)
{
    options->totals_only = true;
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_DEVICES, options);
    return gmd_present(options, gmd_ask_once(options, &query), draw);
}

const struct gmd_command gmd_command_devices = {
    .name = "devices",
    .summary = "list the GPUs, and how full they are",
    .usage = "[CAPTURE...] [OPTION...]",
    .description = "Lists each GPU and the node's totals. USED, FREE and TOTAL are the driver's\n"
                   "figures, and PEAK is the highest USED that was sampled. ALLOCATED is what the\n"
                   "running traced programs asked for.\n",
    .examples = "  gpumemctl devices\n"
                "  gpumemctl devices --gpu 1 --json\n",
    .options = GMD_OPT(FILE) | GMD_OPT(GPU),
    .main = devices_main,
};
