#include "injector/allocators/sampled_parts.h"

#include "injector/base/base.h"
#include "injector/ledger/ledger.h"

/* Each part is one allocation that is freed and made anew. The frees go first, for the peak. */
void gmd_sampled_parts_enter(uint32_t gpu, const struct gmd_sampled_part *parts, size_t n_parts)
{
    uint64_t now_ns = gmd_host_now_ns();

    for (size_t step = 0; step < 2 * n_parts; step++) {
        bool is_free = step < n_parts;
        struct gmd_sampled_part part = parts[is_free ? step : step - n_parts];
        uint64_t before_bytes = gmd_ledger_bytes(gpu, part.kind);
        uint64_t bytes = is_free ? before_bytes : part.bytes;
        if (bytes == 0 || before_bytes == part.bytes)
            continue;

        uint32_t site = gmd_ledger_site_in((struct gmd_site){gpu, part.kind}, 0, 0);
        if (site)
            gmd_ledger_post_at(is_free ? GMD__OP__OP_FREE : GMD__OP__OP_ALLOCATE, site, bytes, 0,
                               now_ns);
    }
}
