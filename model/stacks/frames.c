#include "model/stacks/frames.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/allocators/allocators.h"

struct range {
    uint32_t first;
    uint32_t n;
};

static const char *or_null(const char *text)
{
    return text && *text ? text : NULL;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return gmd_hash(text, text ? strnlen(text, GMD_NAME_PART_BYTES) : 0, seed);
}

static void keep(struct gmd_frame_cache *cache, struct gmd_shown_frame frame)
{
    const struct gmd_model *model = cache->proc->model;
    /* One line may compile to several calls, as in an unrolled loop. */
    uint64_t place = frame.line ? frame.line : ~frame.offset;

    frame.hash = hash_text(frame.function, hash_text(frame.file, hash_text(frame.library, place)));
    frame.number = (uint32_t)cache->frames.n;
    for (size_t id = 0; frame.function && id < GMD_N_ALLOCATORS; id++)
        frame.names_stack |= model->allocators[id]->names_stack(frame.function);
    frame.is_runtime_entry = gmd_is_runtime_entry(frame.function, frame.file);
    frame.is_runtime_internal =
        gmd_is_runtime_internal(frame.function) ||
        (frame.file && gmd_starts_with(gmd_path_tail(frame.file), "cuda_runtime"));
    frame.is_in_libcudart = frame.library && gmd_starts_with(frame.library, "libcudart");
    cache->frames.items[cache->frames.n++] = frame;
}

static int add_call(struct gmd_frame_cache *cache, const struct gmd_proc_frame *call)
{
    const struct gmd_proc *proc = cache->proc;
    const struct gmd_proc_symbol *symbol =
        call->function ? NULL : gmd_proc_symbol(proc, call->module, call->address);
    size_t n_lines = symbol ? symbol->n_lines : 1;
    if (gmd_array_reserve(&cache->frames.items, &cache->frames.capacity, cache->frames.n + n_lines,
                          sizeof(*cache->frames.items)) < 0)
        return -ENOMEM;

    if (call->function) {
        const char *file = or_null(gmd_proc_text(proc, call->file));
        keep(cache, (struct gmd_shown_frame){
                        .function = or_null(gmd_proc_text(proc, call->function)),
                        .file = file,
                        .line = call->line,
                        .python = true,
                        .owner = gmd_python_owner(proc->model, file,
                                                  gmd_package_path(&cache->root, file))});
        return 0;
    }

    const char *path =
        call->module ? or_null(proc->defined.modules.items[call->module - 1].path) : NULL;
    for (size_t i = 0; i < n_lines; i++) {
        struct gmd_shown_frame frame = {.library = path ? gmd_path_tail(path) : NULL,
                                        .offset = call->address};
        if (symbol) {
            frame.function = or_null(symbol->lines[i].function);
            frame.file = or_null(symbol->lines[i].file);
            frame.line = symbol->lines[i].line;
        }
        frame.owner = gmd_native_owner(proc->model, path, gmd_package_path(&cache->root, path),
                                       frame.function, frame.file);
        keep(cache, frame);
    }
    return 0;
}

int gmd_frame_cache_get(struct gmd_frame_cache *cache, const struct gmd_proc *proc, uint32_t id,
                        const struct gmd_shown_frame **out)
{
    if (!cache->proc)
        cache->ranges = (struct gmd_map)GMD_MAP_INIT(struct range);
    cache->proc = proc;

    uint64_t key = (uint64_t)proc->key << 32 | id;
    struct range *range = gmd_map_find(&cache->ranges, key);
    if (!range) {
        size_t first = cache->frames.n;
        if (first == 0 || cache->root_key != proc->key)
            cache->root = gmd_package_root_find(proc);
        cache->root_key = proc->key;
        if (add_call(cache, &proc->defined.frames.items[id - 1]) < 0)
            return -ENOMEM;
        range = gmd_map_put(&cache->ranges, key);
        if (!range)
            return -ENOMEM;
        *range = (struct range){(uint32_t)first, (uint32_t)(cache->frames.n - first)};
    }
    *out = &cache->frames.items[range->first];
    return (int)range->n;
}

void gmd_frame_cache_deinit(struct gmd_frame_cache *cache)
{
    free(cache->frames.items);
    gmd_map_deinit(&cache->ranges);
    *cache = (struct gmd_frame_cache){0};
}
