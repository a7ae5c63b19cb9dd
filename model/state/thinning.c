#include "model/state/thinning.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/units.h"

bool gmd_source_describe_thinning(const struct gmd_source *source, struct gmd_error *out)
{
    const struct gmd_thinning *thinning = &source->thinning;
    char left_out[96] = "";

    if (!thinning->until_ns)
        return false;
    if (thinning->n_processes_left_out)
        snprintf(left_out, sizeof(left_out),
                 "; the %" PRIu64 " processes that ended first are left out",
                 thinning->n_processes_left_out);
    gmd_error_set(out,
                  "the capture was thinned to stay under %s: only its last %.1f s have every "
                  "event; before that, peaks and totals are exact, but single kernels are gone, "
                  "and single allocations and regions may be%s%s",
                  gmd_format_size((int64_t)GMD_MIN(thinning->max_bytes, INT64_MAX)).text,
                  (double)gmd_elapsed_ns(thinning->until_ns, source->last_ns) / GMD_SECOND,
                  thinning->has_trimmed_stacks ? "; ended processes have only their largest stacks"
                                               : "",
                  left_out);
    return true;
}
