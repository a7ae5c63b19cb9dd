#include "cli/export/names.h"

#include <stdlib.h>

#include "cli/allocators/allocators.h"
#include "cli/base/message.h"
#include "cli/source/demangle.h"
#include "proto/kind.h"

/* Takes the text over. */
static char *printable(char *text)
{
    char *copy = gmd_printable(gmd_must(text));

    free(text);
    return copy;
}

char *gmd_name_region(const struct gmd_proc *proc, uint32_t region)
{
    return printable(gmd_walk_region_path(proc, region));
}

char *gmd_name_label(const struct gmd_proc *proc, uint32_t label)
{
    return gmd_printable(label ? gmd_walk_label(proc, label) : "");
}

char *gmd_name_stack(const struct gmd_proc *proc, uint32_t site)
{
    const char *library;
    return printable(gmd_walk_stack_name(proc, site, &library));
}

char *gmd_name_library(const struct gmd_proc *proc, uint32_t site)
{
    const char *library;

    free(gmd_must(gmd_walk_stack_name(proc, site, &library)));
    return gmd_printable(library ? library : "");
}

char *gmd_name_work(const struct gmd_proc *proc, uint32_t work)
{
    const char *mangled = gmd_walk_work(proc, work).name;
    char *demangled = mangled ? gmd_demangle(mangled) : NULL;
    char *name = gmd_printable(demangled ? demangled : mangled ? mangled : "");

    free(demangled);
    return name;
}

char *gmd_name_gpu(const struct gmd_proc *proc, uint32_t gpu)
{
    if (!gpu)
        return gmd_printable("");

    struct gmd_walk_gpu defined = gmd_walk_gpu(proc, gpu);
    return defined.has_index ? gmd_sprintf("%u", defined.index) : gmd_printable(defined.uuid);
}

const char *gmd_name_space(Gmd__Space space)
{
    static const char *const names[GMD_N_SPACES] = {
        [GMD__SPACE__SPACE_DEVICE] = "device",       [GMD__SPACE__SPACE_MANAGED] = "managed",
        [GMD__SPACE__SPACE_IMPORTED] = "imported",   [GMD__SPACE__SPACE_PINNED] = "pinned",
        [GMD__SPACE__SPACE_HOST] = "host",           [GMD__SPACE__SPACE_TENSOR] = "tensor",
        [GMD__SPACE__SPACE_FOOTPRINT] = "footprint",
    };
    return names[space] ? names[space] : gmd_framework_of_space(space)->key;
}

const char *gmd_name_work_type(Gmd__WorkType type)
{
    if (type == GMD__WORK_TYPE__WORK_TYPE_KERNEL)
        return "kernel";
    return type == GMD__WORK_TYPE__WORK_TYPE_COPY ? "copy" : "memset";
}

void gmd_put_decimal(FILE *file, int64_t ns, unsigned n_decimals)
{
    char text[32];
    char *first = text + sizeof(text);
    uint64_t rest = ns < 0 ? 0 - (uint64_t)ns : (uint64_t)ns;

    for (unsigned i = 0; rest > 0 || i <= n_decimals; i++, rest /= 10) {
        if (i == n_decimals && i > 0)
            *--first = '.';
        *--first = (char)('0' + rest % 10);
    }
    if (ns < 0)
        *--first = '-';
    fwrite_unlocked(first, 1, (size_t)(text + sizeof(text) - first), file);
}

void gmd_name_cache_init(struct gmd_name_cache *cache, size_t last_id)
{
    cache->n_texts = last_id + 1;
    cache->texts = gmd_must(calloc(cache->n_texts, sizeof(*cache->texts)));
}

void gmd_name_cache_deinit(struct gmd_name_cache *cache)
{
    for (size_t i = 0; i < cache->n_texts; i++)
        free(cache->texts[i]);
    free(cache->texts);
}
