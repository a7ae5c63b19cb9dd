#include "injector/allocators/sampled_parts.h"

#include "injector/base/base.h"
#include "injector/ledger/ledger.h"

/* Each part is one allocation. The frees go first, for the peak. */
void gmd_sampled_parts_enter(uint32_t gpu, const struct gmd_sampled_part *parts, size_t n_parts)
{
    uint64_t now_ns = gmd_host_now_ns();

    for (size_t i = 0; i < n_parts; i++)
        if (parts[i].bytes != gmd_ledger_bytes(gpu, parts[i].kind))
            gmd_ledger_resize((struct gmd_site){gpu, parts[i].kind}, 0, now_ns);
    for (size_t i = 0; i < n_parts; i++)
        gmd_ledger_resize((struct gmd_site){gpu, parts[i].kind}, parts[i].bytes, now_ns);
}
