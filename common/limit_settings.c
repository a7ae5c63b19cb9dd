#include "common/limit_settings.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/common.h"
#include "common/map.h"
#include "common/units.h"
#include "common/visible_gpus.h"

#define DIGITS "0123456789"
#define BLANKS " \t"
#define CACHE_VARIABLE "CUDA_DEVICE_MEMORY_SHARED_CACHE"
#define DEFAULT_CACHE CACHE_VARIABLE "=/tmp/cudevshr.cache"

static const struct variable {
    const char *name;
    bool is_hami;
    bool is_memory;
} variables[] = {
    {GMD_MEMORY_LIMIT_VARIABLE, false, true},
    {GMD_SM_LIMIT_VARIABLE, false, false},
    {"CUDA_DEVICE_MEMORY_LIMIT", true, true},
    {"CUDA_DEVICE_SM_LIMIT", true, false},
};

int gmd_parse_memory_limit(uint64_t *out_bytes, const char *text)
{
    return gmd_parse_size(out_bytes, strcasecmp(text, "none") == 0 ? "0" : text);
}

int gmd_parse_sm_limit(uint32_t *out_percent, const char *text)
{
    text = strcasecmp(text, "none") == 0 ? "0" : text + strspn(text, BLANKS);
    const char *end = text + strspn(text, DIGITS);
    if (end == text)
        return -EINVAL;
    end += *end == '%';
    if (end[strspn(end, BLANKS)] != '\0')
        return -EINVAL;

    unsigned long long percent = strtoull(text, NULL, 10);
    if (percent > 100)
        return -ERANGE;
    *out_percent = (uint32_t)percent % 100;
    return 0;
}

static int is_hami(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    return strncmp(basename(object->dlpi_name), "libvgpu.so", strlen("libvgpu.so")) == 0;
}

bool gmd_hami_is_loaded(void)
{
    return dl_iterate_phdr(is_hami, NULL) != 0;
}

/* Returns the entry that sets the variable to something, or NULL. */
static const char *find_entry(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (*environment)[length + 1] ? *environment : NULL;
    return NULL;
}

static const char *value_of(const char *entry)
{
    return strchr(entry, '=') + 1;
}

static int refuse(char *error, const char *entry, const char *expected)
{
    snprintf(error, GMD_LIMIT_ERROR_BYTES, "%.*s needs %s, not '%.80s'",
             (int)GMD_MIN(strcspn(entry, "="), 64), entry, expected, value_of(entry));
    return -EINVAL;
}

/* Returns false if the entry is not NAME=VALUE or NAME_N=VALUE. */
static bool find_row(size_t *out_row, const char *entry, const char *name)
{
    if (strncmp(entry, name, strlen(name)) != 0)
        return false;

    const char *rest = entry + strlen(name);
    size_t n_digits = *rest == '_' ? strspn(rest + 1, DIGITS) : 0;
    *out_row = 0;
    if (n_digits > 0) {
        unsigned long long ordinal = strtoull(rest + 1, NULL, 10);
        *out_row = (size_t)GMD_MIN(ordinal, GMD_TERMS_ROWS) + 1;
        rest += 1 + n_digits;
    }
    return rest[0] == '=' && rest[1] != '\0';
}

static void lower(struct gmd_asked_limits *asked_limits, size_t row, uint64_t memory_bytes,
                  uint32_t sm_percent)
{
    if (row >= GMD_TERMS_ROWS || (memory_bytes == 0 && sm_percent == 0))
        return;
    asked_limits->memory_bytes[row] =
        gmd_lower_limit(asked_limits->memory_bytes[row], memory_bytes);
    asked_limits->sm_percent[row] =
        (uint32_t)gmd_lower_limit(asked_limits->sm_percent[row], sm_percent);
    asked_limits->n_rows = GMD_MAX(asked_limits->n_rows, row + 1);
}

/* Puts our variables in job and HAMi's in hami. */
static int read_limits(struct gmd_limit_settings *settings, char *const *environment,
                       bool with_hami, char *error)
{
    for (; *environment; environment++) {
        for (const struct variable *v = variables; v < variables + GMD_COUNT(variables); v++) {
            size_t row;
            if ((v->is_hami && !with_hami) || !find_row(&row, *environment, v->name))
                continue;

            uint64_t bytes = 0;
            uint32_t percent = 0;
            const char *value = value_of(*environment);
            if (v->is_memory && gmd_parse_memory_limit(&bytes, value) < 0)
                return refuse(error, *environment, GMD_MEMORY_LIMIT_EXPECTED);
            if (!v->is_memory && gmd_parse_sm_limit(&percent, value) < 0)
                return refuse(error, *environment, GMD_SM_LIMIT_EXPECTED);
            /* For one GPU, HAMi takes 0 as not set, but 100 as lifting the general limit. */
            if (v->is_hami && !v->is_memory && row > 0 && strtoull(value, NULL, 10) == 100)
                percent = 100;
            lower(v->is_hami ? &settings->hami : &settings->job, row, bytes, percent);
        }
    }
    return 0;
}

static bool has_memory(const struct gmd_asked_limits *asked)
{
    for (size_t row = 0; row < asked->n_rows; row++)
        if (asked->memory_bytes[row] != 0)
            return true;
    return false;
}

static bool has_compute(const struct gmd_asked_limits *asked)
{
    for (size_t row = 0; row < asked->n_rows; row++)
        if (asked->sm_percent[row] % 100 != 0)
            return true;
    return false;
}

/* A job that asks for no limit must not fail over a setting that only goes with one. */
static int read_hami_switches(struct gmd_limit_settings *settings, char *const *environment,
                              char *error)
{
    bool is_strict = has_memory(&settings->hami) || has_compute(&settings->hami);

    const char *entry = find_entry(environment, "GPU_CORE_UTILIZATION_POLICY");
    const char *policy = entry ? value_of(entry) : "default";
    if (strcasecmp(policy, "disable") == 0)
        memset(settings->hami.sm_percent, 0, sizeof(settings->hami.sm_percent));
    else if (is_strict && strcasecmp(policy, "default") != 0 && strcasecmp(policy, "force") != 0)
        return refuse(error, entry, "default, force or disable");

    entry = find_entry(environment, "LIBCUDA_LOG_LEVEL");
    if (entry && value_of(entry)[strspn(value_of(entry), DIGITS)] == '\0')
        settings->log_level = (int)GMD_MIN(strtoull(value_of(entry), NULL, 10), 4);
    else if (entry && is_strict)
        return refuse(error, entry, "a whole number");
    return 0;
}

static size_t row_of(int ordinal)
{
    return ordinal >= 0 && ordinal < (int)GMD_TERMS_ROWS - 1 ? (size_t)ordinal + 1 : 0;
}

/* Turns HAMi's rows into ours, which go by ordinal, and whose first bounds all the others. */
static void convert_hami(struct gmd_limit_settings *settings, char *const *environment)
{
    const struct gmd_asked_limits *hami = &settings->hami;
    const char *visible = find_entry(environment, "CUDA_VISIBLE_DEVICES");
    const char *all = find_entry(environment, "NVIDIA_VISIBLE_DEVICES");
    bool is_memory_raised = false;
    bool is_sm_raised = false;

    for (size_t row = 1; row < hami->n_rows; row++) {
        is_memory_raised |= hami->memory_bytes[row] > hami->memory_bytes[0];
        is_sm_raised |= hami->sm_percent[row] > hami->sm_percent[0];
    }
    lower(&settings->shared, 0, is_memory_raised ? 0 : hami->memory_bytes[0],
          is_sm_raised ? 0 : hami->sm_percent[0]);

    for (int ordinal = 0; hami->n_rows > 1 && row_of(ordinal) != 0; ordinal++) {
        int number =
            visible ? gmd_visible_gpu_number(value_of(visible), all ? value_of(all) : "", ordinal)
                    : ordinal;
        if (number < 0)
            break;
        uint32_t percent = hami->sm_percent[row_of(number)];
        lower(&settings->shared, row_of(ordinal), gmd_hami_memory_bytes(settings, number),
              (percent ? percent : hami->sm_percent[0]) % 100);
    }
}

static void move(struct gmd_asked_limits *to, struct gmd_asked_limits *from, bool memory,
                 bool compute)
{
    size_t n_rows = from->n_rows;

    from->n_rows = 0;
    for (size_t row = 0; row < n_rows; row++) {
        lower(to, row, memory ? from->memory_bytes[row] : 0, compute ? from->sm_percent[row] : 0);
        if (memory)
            from->memory_bytes[row] = 0;
        if (compute)
            from->sm_percent[row] = 0;
        if (from->memory_bytes[row] || from->sm_percent[row])
            from->n_rows = row + 1;
    }
}

/* HAMi's limits always go to a shared budget. A cache that is named takes ours where those lack. */
static void share(struct gmd_limit_settings *settings, char *const *environment)
{
    const struct gmd_asked_limits *hami = &settings->hami;
    const char *cache = find_entry(environment, CACHE_VARIABLE);
    if (!cache && !has_memory(hami) && !has_compute(hami))
        return;

    convert_hami(settings, environment);
    if (cache)
        move(&settings->shared, &settings->job, !has_memory(hami), !has_compute(hami));
    else
        cache = DEFAULT_CACHE;

    /* A path names one file only within one mount namespace, which is what a container has. */
    struct stat mounts = {0};
    stat("/proc/self/ns/mnt", &mounts);
    settings->shared_key = gmd_hash(cache, strlen(cache), mounts.st_ino);
    settings->is_default_cache = strcmp(cache, DEFAULT_CACHE) == 0;
}

int gmd_limit_settings_read(struct gmd_limit_settings *out, char *const *environment,
                            bool with_hami, char error[static GMD_LIMIT_ERROR_BYTES])
{
    *out = (struct gmd_limit_settings){.log_level = -1};
    if (!environment)
        return 0;

    int r = read_limits(out, environment, with_hami, error);
    if (r == 0 && with_hami)
        r = read_hami_switches(out, environment, error);
    if (r < 0) {
        *out = (struct gmd_limit_settings){.log_level = -1};
        return r;
    }
    if (with_hami)
        share(out, environment);
    return 0;
}

uint64_t gmd_hami_memory_bytes(const struct gmd_limit_settings *settings, int number)
{
    const uint64_t *rows = settings->hami.memory_bytes;
    return rows[row_of(number)] ? rows[row_of(number)] : rows[0];
}

uint64_t gmd_asked_memory_bytes(const struct gmd_asked_limits *asked, int ordinal)
{
    return gmd_lower_limit(asked->memory_bytes[0], asked->memory_bytes[row_of(ordinal)]);
}

uint64_t gmd_limit_settings_memory_bytes(const struct gmd_limit_settings *settings, int ordinal)
{
    return gmd_lower_limit(gmd_asked_memory_bytes(&settings->job, ordinal),
                           gmd_asked_memory_bytes(&settings->shared, ordinal));
}

uint32_t gmd_limit_settings_sm_percent(const struct gmd_limit_settings *settings, int ordinal)
{
    const uint32_t *job = settings->job.sm_percent;
    const uint32_t *shared = settings->shared.sm_percent;
    return (uint32_t)gmd_lower_limit(gmd_lower_limit(job[0], job[row_of(ordinal)]),
                                     gmd_lower_limit(shared[0], shared[row_of(ordinal)]));
}
