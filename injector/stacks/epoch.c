/*
 * glibc counts the libraries that are loaded now, and all that ever were. It hands the counts out
 * only under its lock, but keeps them in _rtld_global. That structure's layout is private, so they
 * are found by their values. A word that has the same value by chance only adds needless changes.
 */
#include "injector/stacks/epoch.h"

#include <dlfcn.h>

#include "injector/stacks/image.h"
#include "injector/stacks/memo.h"
#include "injector/stacks/peek.h"

#define WORD sizeof(uintptr_t)
#define STATE "_rtld_global"
#define COUNTS_MAX 8U

static uintptr_t counts[COUNTS_MAX]; /* Their addresses. */
static size_t n_counts;

struct search {
    const struct link_map *first;
    uintptr_t state;
};

/* It begins with the list of libraries and that list's length. */
static bool has_usual_start(const struct search *search)
{
    uint32_t n_loaded = 0;
    for (const struct link_map *map = search->first; map; map = map->l_next)
        n_loaded++;
    return gmd_peek(search->state) == (uintptr_t)search->first &&
           (uint32_t)gmd_peek(search->state + WORD) == n_loaded;
}

/* Under the lock, so the counts stand still. */
static int find_counts(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    (void)info_bytes;
    const struct search *search = context;
    struct gmd_image image = GMD_IMAGE_OF(info);
    if (!gmd_image_segment_at(&image, search->state).size_bytes)
        return 0;

    size_t size_bytes = gmd_image_symbol(&image, STATE).size_bytes;
    size_t n_found = 1;
    counts[0] = search->state + WORD;
    for (size_t at = 2 * WORD; at + WORD <= size_bytes; at += WORD) {
        if (gmd_peek(search->state + at) != info->dlpi_adds)
            continue;
        if (n_found == COUNTS_MAX)
            return 1;
        counts[n_found++] = search->state + at;
    }
    if (n_found > 1 && has_usual_start(search))
        n_counts = n_found;
    return 1;
}

void gmd_epoch_init(const struct link_map *first)
{
    struct search search = {first, (uintptr_t)dlsym(RTLD_DEFAULT, STATE)};
    if (search.state)
        dl_iterate_phdr(find_counts, &search);
}

uint64_t gmd_epoch(void)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < n_counts; i++)
        hash = gmd_memo_mix(hash, gmd_peek(counts[i]));
    return n_counts > 0 ? hash | 1 : 0;
}
