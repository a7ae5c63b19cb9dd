#include "cli/run/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/base/paths.h"
#include "cli/render/label.h"
#include "common/limit_settings.h"

int gmd_limits_check(const struct gmd_options *options, struct gmd_error *error)
{
    struct gmd_limit_settings settings;
    char cause[GMD_LIMIT_ERROR_BYTES];

    if (gmd_limit_settings_read(&settings, environ, !gmd_hami_is_loaded(), cause) < 0)
        return GMD_FAIL(error, -EINVAL, "%s", cause);
    return options->memory_limit_bytes || options->sm_limit_percent || settings.job.n_rows ||
           settings.shared.n_rows;
}

bool gmd_limits_have_compute(const struct gmd_options *options)
{
    struct gmd_limit_settings settings;
    char cause[GMD_LIMIT_ERROR_BYTES];
    bool has_compute = options->sm_limit_percent != 0;

    if (gmd_limit_settings_read(&settings, environ, !gmd_hami_is_loaded(), cause) < 0)
        return has_compute;
    for (size_t i = 0; i < GMD_TERMS_ROWS; i++)
        has_compute |= settings.job.sm_percent[i] || settings.shared.sm_percent[i];
    return has_compute;
}

static int preload_nvml(json_object *variables, struct gmd_error *error)
{
    char *library = gmd_installed_path("../lib/libgpumem-nvml.so", error);
    if (!library)
        return -ENOENT;

    const char *others = getenv("LD_PRELOAD");
    int r = 0;
    if (strpbrk(library, " :")) {
        r = GMD_FAIL(error, -ENOENT, "LD_PRELOAD cannot name %s, for its space or colon", library);
    } else if (!others || !strstr(others, library)) {
        char *all = others && *others ? gmd_sprintf("%s:%s", library, others) : NULL;
        gmd_set_text(variables, "LD_PRELOAD", all ? all : library);
        free(all);
    }
    free(library);
    return r;
}

int gmd_limits_export(json_object *variables, const struct gmd_options *options,
                      struct gmd_error *error)
{
    uint64_t bytes = 0;
    uint32_t percent = 0;

    /* The lowest of all limits wins, so a job cannot shed the one that it was started under. */
    if (options->operands.n_items > 0) {
        const char *memory = getenv(GMD_MEMORY_LIMIT_VARIABLE);
        const char *compute = getenv(GMD_SM_LIMIT_VARIABLE);
        if (memory && gmd_parse_memory_limit(&bytes, memory) < 0)
            bytes = 0;
        if (compute && gmd_parse_sm_limit(&percent, compute) < 0)
            percent = 0;
    }
    if (GMD_GIVEN(options, MEMORY_LIMIT))
        gmd_set_text(
            variables, GMD_MEMORY_LIMIT_VARIABLE,
            gmd_label("%" PRIu64, gmd_lower_limit(bytes, options->memory_limit_bytes)).text);
    if (GMD_GIVEN(options, SM_LIMIT))
        gmd_set_text(
            variables, GMD_SM_LIMIT_VARIABLE,
            gmd_label("%" PRIu64, gmd_lower_limit(percent, options->sm_limit_percent)).text);
    return GMD_GIVEN(options, LIMIT_NVML) ? preload_nvml(variables, error) : 0;
}
