/*
 * CUPTI's host API, for a few of an H100's metrics. Whatever the kernel, each thread adds once,
 * reads 4 bytes and writes 4, and each warp executes 8 instructions in 16 cycles.
 */
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "counters.h"
#include "counters/metrics/cupti_abi.h"
#include "cupti_sim.h"

#define DURATION_NS 2000
#define TRACING_INSTRUCTIONS 5 /* That a kernel record adds. */
#define OP(op) "smsp__sass_thread_inst_executed_op_" op "_pred_on"

static const struct row {
    const char *name;
    const char *dimension;
    double per_thread, per_warp, per_launch;
    double peak; /* Its .peak_sustained_ figures, as a multiple of the value. */
    unsigned pass;
    enum gmd_metric_type type;
} rows[] = {
    {OP("fadd"), "inst", .per_thread = 1, .pass = 1},
    {OP("fmul"), "inst", .pass = 1},
    {OP("ffma"), "inst", .pass = 1},
    {OP("dadd"), "inst", .pass = 2},
    {OP("dmul"), "inst", .pass = 2},
    {OP("dfma"), "inst", .pass = 2},
    {OP("hadd"), "inst", .pass = 2},
    {OP("hmul"), "inst", .pass = 2},
    {OP("hfma"), "inst", .pass = 2},
    {"smsp__inst_executed", "inst", .per_warp = 8},
    {"smsp__thread_inst_executed", "inst", .per_thread = 8},
    {"smsp__warps_launched", "warp", .per_warp = 1},
    {"sm__cycles_active", "cycle", .per_warp = 16},
    {"sm__warps_active", "warp", .per_warp = 16, .peak = 64},
    {"gpu__time_duration", "nanosecond", .per_launch = DURATION_NS},
    {"dram__bytes", "byte", .per_thread = 8, .peak = 2},
    {"dram__bytes_read", "byte", .per_thread = 4},
    {"dram__bytes_write", "byte", .per_thread = 4},
    {"lts__t_sectors", "sector", .per_warp = 8, .pass = 3},
    {"lts__t_sectors_lookup_hit", "sector", .per_warp = 4, .pass = 3},
    {"lts__t_sectors_lookup_miss", "sector", .per_warp = 4, .pass = 3},
    {"lts__t_sector_hit_rate", "percent", .per_launch = 50, .pass = 3, .type = GMD_METRIC_RATIO},
};

static const char *const suffixes[GMD_N_METRIC_TYPES][4] = {
    [GMD_METRIC_COUNTER] = {".sum", ".sum.per_second", ".sum.peak_sustained_active",
                            ".sum.peak_sustained_elapsed"},
    [GMD_METRIC_RATIO] = {".pct", ".ratio"},
};

struct host {
    uint64_t counters;
    bool withholds;
    const char *bases[GMD_COUNT(rows)];
};

static size_t count_suffixes(enum gmd_metric_type type)
{
    size_t n = 0;
    while (n < GMD_COUNT(suffixes[0]) && suffixes[type][n])
        n++;
    return n;
}

/* NULL unless the name is a base with one of its suffixes, or, if that will do, a bare one. */
static const struct row *find(const char *name, bool may_be_bare)
{
    const char *suffix = strchrnul(name, '.');

    for (const struct row *row = rows; row < rows + GMD_COUNT(rows); row++) {
        if (strlen(row->name) != (size_t)(suffix - name) ||
            strncmp(row->name, name, strlen(row->name)) != 0)
            continue;
        for (size_t i = 0; i < count_suffixes(row->type); i++)
            if (*suffix ? strcmp(suffix, suffixes[row->type][i]) == 0 : may_be_bare)
                return row;
    }
    return NULL;
}

uint64_t sim_counters_of(const char *const *names, size_t n_names)
{
    uint64_t counters = 0;
    for (size_t i = 0; i < n_names; i++) {
        const struct row *row = find(names[i], false);
        if (!row)
            return 0;
        counters |= UINT64_C(1) << (row - rows);
    }
    return counters;
}

static double evaluate(const char *name, const struct sim_range *range)
{
    const struct row *row = find(name, false);
    double value = row->per_thread * (double)range->n_threads +
                   row->per_warp * (double)range->n_warps + row->per_launch;

    if (range->was_traced && strcmp(row->name, "smsp__inst_executed") == 0)
        value += TRACING_INSTRUCTIONS;
    if (strstr(name, ".ratio"))
        return value / 100;
    if (strstr(name, ".per_second"))
        return value * 1e9 / DURATION_NS;
    return strstr(name, ".peak_") ? value * GMD_MAX(row->peak, 1) : value;
}

/* Exports cuptiProfilerHostNAME. The body follows, and returns false for a wrong parameter. */
#define HOST_API(name, params)                                                                     \
    static bool run_##name(struct gmd_host_##params *p);                                           \
    SIM_EXPORT CUptiResult cuptiProfilerHost##name(struct gmd_host_##params *p);                   \
    CUptiResult cuptiProfilerHost##name(struct gmd_host_##params *p)                               \
    {                                                                                              \
        return p && p->size_bytes && !p->reserved && run_##name(p)                                 \
                   ? CUPTI_SUCCESS                                                                 \
                   : sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);                                \
    }                                                                                              \
    static bool run_##name(struct gmd_host_##params *p)

HOST_API(Initialize, initialize)
{
    struct host *host = strcmp(p->chip, SIM_CHIP) == 0 ? calloc(1, sizeof(*host)) : NULL;
    if (host)
        host->withholds = p->availability && sim_fault("counters-withheld");
    p->host = host;
    return host != NULL;
}

HOST_API(Deinitialize, deinitialize)
{
    free(p->host);
    return true;
}

HOST_API(GetSupportedChips, chips)
{
    static const char *const chips[] = {SIM_CHIP};
    p->chips = chips;
    p->n_chips = GMD_COUNT(chips);
    return true;
}

HOST_API(GetBaseMetrics, base_metrics)
{
    struct host *host = p->host;
    p->names = host->bases;
    p->n_names = 0;
    for (size_t i = 0; i < GMD_COUNT(rows); i++)
        if (rows[i].type == p->type)
            host->bases[p->n_names++] = rows[i].name;
    return true;
}

HOST_API(GetSubMetrics, suffixes)
{
    p->suffixes = suffixes[p->type];
    p->n_suffixes = count_suffixes(p->type);
    return find(p->name, !sim_fault("metrics-need-suffix")) != NULL;
}

HOST_API(GetMetricProperties, properties)
{
    const struct row *row = find(p->name, !sim_fault("metrics-need-suffix"));
    if (!row)
        return false;
    bool is_bandwidth = strcmp(row->dimension, "byte") == 0 && strstr(p->name, ".per_second");
    p->description = "a simulated metric";
    p->dimension = is_bandwidth ? "byte/second" : row->dimension;
    if (sim_fault("metrics-plain-units"))
        p->dimension = row->type == GMD_METRIC_RATIO ? NULL : row->dimension;
    p->type = row->type;
    return true;
}

HOST_API(ConfigAddMetrics, add_metrics)
{
    struct host *host = p->host;
    uint64_t counters = sim_counters_of(p->names, p->n_names);
    host->counters |= counters;
    return counters != 0 && !host->withholds;
}

HOST_API(GetConfigImageSize, image_size)
{
    p->image_bytes = sizeof(struct sim_config);
    return true;
}

HOST_API(GetConfigImage, image)
{
    struct sim_config config = {SIM_CONFIG_MAGIC, ((struct host *)p->host)->counters, 0};
    unsigned passes = 0;

    for (size_t i = 0; i < GMD_COUNT(rows); i++)
        passes |= (unsigned)(config.counters >> i & 1) << rows[i].pass;
    config.n_passes = (uint64_t)__builtin_popcount(passes);
    return p->image_bytes == sizeof(config) && memcpy(p->image, &config, sizeof(config));
}

HOST_API(GetNumOfPasses, passes)
{
    p->n_passes = ((const struct sim_config *)p->image)->n_passes;
    return true;
}

HOST_API(EvaluateToGpuValues, evaluate)
{
    const struct sim_image *image = (const void *)p->image;
    uint64_t counters = sim_counters_of(p->names, p->n_names);

    if (image->magic != SIM_IMAGE_MAGIC || p->range >= image->n_ranges || counters == 0 ||
        (counters & ~image->counters))
        return false;
    for (size_t i = 0; i < p->n_names; i++)
        p->values[i] = evaluate(p->names[i], &image->ranges[p->range]);
    return true;
}
