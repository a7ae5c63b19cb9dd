#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/export/export.h"
#include "cli/export/output.h"
#include "cli/render/render.h"
#include "cli/snapshot/snapshot.h"
#include "cli/source/source.h"
#include "common/common.h"
#include "proto/kind.h"

#define OPTS_TREE (GMD_OPT(BY) | GMD_OPT(DEPTH) | GMD_OPT(ALL_FRAMES))
#define OPTS_AT (OPTS_TREE | GMD_OPT(AT))
#define OPTS_OWN (OPTS_AT | GMD_OPT(PER_LAUNCH))
#define FORMAT_NAMES "timeline, csv, mem-events, perfetto, massif, pprof, folded or torch-snapshot"

static const struct format {
    const char *name;
    gmd_record_format_fn *from_records;
    gmd_answer_format_fn *from_answers;
    uint64_t options; /* Of OPTS_OWN. */
    enum gmd_record_scope scope;
    bool is_binary;
} formats[] = {
    {.name = "timeline", .from_records = gmd_export_timeline, .scope = GMD_ONE_SPACE},
    {.name = "csv",
     .from_records = gmd_export_csv,
     .options = GMD_OPT(PER_LAUNCH),
     .scope = GMD_EVERYTHING},
    {.name = "mem-events", .from_records = gmd_export_mem_events, .scope = GMD_ALL_SPACES},
    {.name = "perfetto", .from_records = gmd_export_perfetto, .scope = GMD_EVERYTHING},
    {.name = "massif", .from_answers = gmd_export_massif, .options = OPTS_TREE},
    {.name = "pprof", .from_answers = gmd_export_pprof, .options = OPTS_AT, .is_binary = true},
    {.name = "folded", .from_answers = gmd_export_folded, .options = OPTS_AT},
    {.name = "torch-snapshot",
     .from_records = gmd_export_torch_snapshot,
     .options = GMD_OPT(AT) | GMD_OPT(ALL_FRAMES),
     .scope = GMD_ALL_SPACES,
     .is_binary = true},
};

static int write_format(FILE *file, const struct format *format, const struct gmd_options *options,
                        struct gmd_error *error)
{
    if (format->is_binary && isatty(fileno(file)))
        return GMD_FAIL(error, -EINVAL, "%s is binary; give -o FILE, or a pipe", format->name);
    if (format->from_records)
        return gmd_export_records(file, format->from_records, format->scope, options, error);

    struct gmd_answer_source *source = NULL;
    int r = gmd_answer_source_new(&source, options, error);
    if (r == 0)
        r = format->from_answers(file, source, options, error);
    gmd_answer_source_free(source);
    return r;
}

static int check_usage(const struct format *format, const struct gmd_options *options)
{
    const struct gmd_command *command = &gmd_command_export;
    uint64_t foreign = options->given & OPTS_OWN & ~format->options;

    if (foreign)
        return gmd_usage_error(command, "--format %s has no option --%s", format->name,
                               gmd_options_first_name(foreign));
    if (GMD_GIVEN(options, JSON) && (!options->output || strcmp(options->output, "-") == 0))
        return gmd_usage_error(command, "with --json, export needs -o FILE");
    if (options->space == GMD__SPACE__SPACE_FOOTPRINT)
        return gmd_usage_error(command, "only plot and timeline show --space footprint");
    if (format->from_records == gmd_export_torch_snapshot && GMD_GIVEN(options, SPACE))
        return gmd_usage_error(command, "--format torch-snapshot has no option --space");
    if (format->from_records != gmd_export_mem_events)
        return GMD_EXIT_OK;
    if (options->space == GMD__SPACE__SPACE_IMPORTED)
        return gmd_usage_error(command, "--format mem-events has no space for imported memory");
    if (gmd_space_is_in_allocator(options->space))
        return gmd_usage_error(command, "--format mem-events has no space for %s's memory",
                               gmd_framework_of_space(options->space)->name);
    return GMD_EXIT_OK;
}

static void print_answer(const struct format *format, const struct gmd_options *options)
{
    json_object *answer = gmd_answer_new();

    gmd_set_text(answer, "format", format->name);
    gmd_set_text(answer, "output", options->output);
    gmd_answer_print(stdout, answer);
    json_object_put(answer);
}

static int export_main(struct gmd_options *options)
{
    if (!options->format)
        return gmd_usage_error(&gmd_command_export, "export needs --format " FORMAT_NAMES);
    const struct format *format = NULL;
    for (size_t i = 0; i < GMD_COUNT(formats); i++)
        if (strcmp(formats[i].name, options->format) == 0)
            format = &formats[i];
    if (!format)
        return gmd_usage_error(&gmd_command_export, "--format needs " FORMAT_NAMES ", not '%s'",
                               options->format);
    int status = check_usage(format, options);
    if (status != GMD_EXIT_OK)
        return status;

    struct gmd_error error;
    struct gmd_output output;
    int r = gmd_output_open(&output, options, &error);
    if (r == 0)
        r = gmd_output_close(&output, write_format(output.file, format, options, &error), &error);
    if (r < 0)
        return gmd_fail(&error);
    if (GMD_GIVEN(options, JSON))
        print_answer(format, options);
    return GMD_EXIT_OK;
}

const struct gmd_command gmd_command_export = {
    .name = "export",
    .summary = "write another tool's format",
    .usage = "[CAPTURE...] [PID] --format FORMAT [-o FILE] [OPTION...]",
    .description = "Writes one of these to FILE, or else to stdout:\n\n"
                   "  timeline        seconds and bytes, for numpy.loadtxt or gnuplot\n"
                   "  csv             every event of every process that matches, and its counters\n"
                   "  mem-events      the MemoryEvents file of kokkos-tools\n"
                   "  perfetto        memory counters, regions and kernels, for ui.perfetto.dev\n"
                   "  torch-snapshot  tensors and segments, for PyTorch's memory_viz\n"
                   "  massif          call trees over time, for ms_print and massif-visualizer\n"
                   "  pprof           who held the memory at the peak, or --at, for pprof\n"
                   "  folded          the same as folded stacks, for flame graphs\n\n"
                   "The first five have every event only from a capture. The daemon keeps a\n"
                   "thinned history, and no addresses or single kernels.\n",
    .examples = "  gpumemctl export train.gpumem --format perfetto -o train.json\n"
                "  gpumemctl export train.gpumem --format torch-snapshot -o train.pickle\n"
                "  gpumemctl export 4211 --format folded --by region,label | flamegraph.pl >f.svg\n"
                "  gpumemctl export 4211 --format timeline --gpu 0 -o memory.txt\n",
    .options = GMD_OPTS_QUERY | GMD_OPT(ID) | OPTS_OWN | GMD_OPT(SPACE) | GMD_OPT(FORMAT) |
               GMD_OPT(OUTPUT),
    .operands = GMD_OPERANDS_PID,
    .main = export_main,
};
