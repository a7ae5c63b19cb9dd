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

#define DIGITS "0123456789"
#define BLANKS " \t"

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

/* Puts our variables in job and HAMi's in shared. */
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
            lower(v->is_hami ? &settings->shared : &settings->job, row, bytes, percent);
        }
    }
    return 0;
}

/* A job that asks for no limit must not fail over a setting that only goes with one. */
static int read_hami_switches(struct gmd_limit_settings *settings, char *const *environment,
                              char *error)
{
    bool is_strict = settings->shared.n_rows > 0;

    const char *entry = find_entry(environment, "GPU_CORE_UTILIZATION_POLICY");
    const char *policy = entry ? value_of(entry) : "default";
    if (strcasecmp(policy, "disable") == 0)
        memset(settings->shared.sm_percent, 0, sizeof(settings->shared.sm_percent));
    else if (is_strict && strcasecmp(policy, "default") != 0 && strcasecmp(policy, "force") != 0)
        return refuse(error, entry, "default, force or disable");

    entry = find_entry(environment, "LIBCUDA_LOG_LEVEL");
    if (entry && value_of(entry)[strspn(value_of(entry), DIGITS)] == '\0')
        settings->log_level = (int)GMD_MIN(strtoull(value_of(entry), NULL, 10), 4);
    else if (entry && is_strict)
        return refuse(error, entry, "a whole number");
    return 0;
}

/* A path names one file only within one mount namespace, which is what a container has. */
static uint64_t find_shared_key(char *const *environment)
{
    const char *entry = find_entry(environment, "CUDA_DEVICE_MEMORY_SHARED_CACHE");
    struct stat mounts = {0};
    if (!entry)
        return 0;
    stat("/proc/self/ns/mnt", &mounts);
    return gmd_hash(entry, strlen(entry), mounts.st_ino);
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

/* A shared budget takes HAMi's figure, or ours where HAMi's variables give none. */
static void assign(struct gmd_limit_settings *settings)
{
    bool has_memory = false;
    bool has_compute = false;

    for (size_t row = 0; row < settings->shared.n_rows; row++) {
        has_memory |= settings->shared.memory_bytes[row] != 0;
        has_compute |= settings->shared.sm_percent[row] != 0;
    }
    if (settings->shared_key)
        move(&settings->shared, &settings->job, !has_memory, !has_compute);
    else
        move(&settings->job, &settings->shared, true, true);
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
    out->shared_key = with_hami ? find_shared_key(environment) : 0;
    assign(out);
    return 0;
}

static size_t row_of(int ordinal)
{
    return ordinal >= 0 && ordinal < (int)GMD_TERMS_ROWS - 1 ? (size_t)ordinal + 1 : 0;
}

uint64_t gmd_limit_settings_memory_bytes(const struct gmd_limit_settings *settings, int ordinal)
{
    const uint64_t *job = settings->job.memory_bytes;
    const uint64_t *shared = settings->shared.memory_bytes;
    return gmd_lower_limit(gmd_lower_limit(job[0], job[row_of(ordinal)]),
                           gmd_lower_limit(shared[0], shared[row_of(ordinal)]));
}

uint32_t gmd_limit_settings_sm_percent(const struct gmd_limit_settings *settings, int ordinal)
{
    const uint32_t *job = settings->job.sm_percent;
    const uint32_t *shared = settings->shared.sm_percent;
    return (uint32_t)gmd_lower_limit(gmd_lower_limit(job[0], job[row_of(ordinal)]),
                                     gmd_lower_limit(shared[0], shared[row_of(ordinal)]));
}
