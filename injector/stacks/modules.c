#include "injector/stacks/modules.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "common/common.h"
#include "common/text.h"
#include "injector/base/dictionary.h"
#include "injector/stacks/epoch.h"
#include "injector/stacks/mapping.h"
#include "injector/stacks/peek.h"
#include "injector/stacks/stacks.h"
#include "proto/proto.h"

#define N_HINTS 1021U
#define BUILD_ID_MAX_BYTES 64U

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* For adding; readers need none. */
static struct gmd_module *modules[GMD_MODULES_MAX];
static _Atomic uint32_t n_modules;
static struct gmd_module *_Atomic hints[N_HINTS]; /* By address; any entry may be out of date. */

static struct gmd_image main_image;
static struct gmd_load_address main_placement;
static const struct gmd_module *_Atomic main_module;

void gmd_modules_init(void)
{
    gmd_loader_init(&main_image);
    main_placement = (struct gmd_load_address){gmd_image_extent(&main_image), "", 0};
}

uint32_t gmd_stacks_n_modules(void)
{
    return atomic_load_explicit(&n_modules, memory_order_acquire);
}

const struct gmd_module *gmd_module_by_id(uint32_t id)
{
    return id >= 1 && id <= gmd_stacks_n_modules() ? modules[id - 1] : NULL;
}

static bool is_in_first_page(const struct gmd_module *module, struct gmd_address_range span)
{
    return span.start >= module->extent.start &&
           span.start + span.size_bytes <= module->extent.start + GMD_PAGE_BYTES;
}

static bool is_unchanged(struct gmd_address_range span, const uint8_t *copy)
{
    return memcmp(gmd_pointer(span.start), copy, span.size_bytes) == 0;
}

/*
 * Another file may have a hole where ours had its signature: patchelf, which Python's wheels go
 * through, moves the build id to the end. The same headers rule that out with no system call.
 */
static bool can_read_signature(const struct gmd_module *module)
{
    struct gmd_address_range signature = module->signature;
    if (is_in_first_page(module, signature))
        return true;
    if (module->headers.size_bytes > 0)
        return is_unchanged(module->headers, module->headers_copy);
    return gmd_is_readable(signature.start) &&
           gmd_is_readable(signature.start + signature.size_bytes - 1);
}

static bool is_placed_at(const struct gmd_module *module, const struct gmd_load_address *placement)
{
    const struct gmd_load_address *own = &module->placement;
    return own->extent.start == placement->extent.start &&
           own->extent.size_bytes == placement->extent.size_bytes &&
           own->dynamic == placement->dynamic && strcmp(own->name, placement->name) == 0 &&
           can_read_signature(module) && is_unchanged(module->signature, module->signature_copy);
}

bool gmd_module_is_loaded(const struct gmd_module *module)
{
    uint8_t signature[BUILD_ID_MAX_BYTES];
    size_t size_bytes = GMD_MIN(module->signature.size_bytes, sizeof(signature));
    return !gmd_loader_is_slow() || (gmd_copy(signature, module->signature.start, size_bytes) &&
                                     memcmp(signature, module->signature_copy, size_bytes) == 0);
}

static struct gmd_module *search(const struct gmd_load_address *placement)
{
    for (uint32_t i = gmd_stacks_n_modules(); i-- > 0;)
        if (is_placed_at(modules[i], placement))
            return modules[i];
    return NULL;
}

static struct gmd_address_range headers_of(const struct gmd_image *image)
{
    return (struct gmd_address_range){(uintptr_t)image->headers,
                                      image->n_headers * sizeof(ElfW(Phdr))};
}

static const void *append(char **tail, const void *data, size_t size_bytes)
{
    const void *copy = memcpy(*tail, data, size_bytes);
    *tail += size_bytes;
    return copy;
}

/* One block holds the module and the copies that it points to. */
static struct gmd_module *module_new(const struct gmd_image *image,
                                     const struct gmd_load_address *placement,
                                     struct gmd_address_range signature, const char *path)
{
    struct gmd_address_range headers = headers_of(image);
    size_t name_bytes = strlen(placement->name) + 1;
    size_t path_bytes = strlen(path) + 1;
    struct gmd_module *module = calloc(1, sizeof(*module) + headers.size_bytes +
                                              signature.size_bytes + name_bytes + path_bytes);
    if (!module)
        return NULL;

    char *tail = (char *)(module + 1);
    module->headers_copy = append(&tail, image->headers, headers.size_bytes);
    module->signature = signature;
    module->signature_copy = append(&tail, gmd_pointer(signature.start), signature.size_bytes);
    module->signature_offset = gmd_image_file_offset(image, signature.start);
    module->placement = *placement;
    module->placement.name = append(&tail, placement->name, name_bytes);
    module->path = append(&tail, path, path_bytes);

    module->extent = gmd_image_extent(image);
    if (is_in_first_page(module, headers))
        module->headers = headers;
    module->bias = image->bias;
    module->is_main = image == &main_image;
    module->unwind_index = gmd_image_segment(image, PT_GNU_EH_FRAME);
    module->unwind_segment = gmd_image_segment_at(image, module->unwind_index.start);
    gmd_python_recognize(&module->python, image);
    return module;
}

static struct gmd_module *describe(const struct gmd_image *image,
                                   const struct gmd_load_address *placement,
                                   struct gmd_mapping *mapping)
{
    struct gmd_address_range signature = gmd_image_build_id(image);
    bool has_build_id = signature.size_bytes > 0 && signature.size_bytes <= BUILD_ID_MAX_BYTES;
    if (!has_build_id)
        signature = headers_of(image);

    /* The kernel's list takes a millisecond to read, so it is left alone where possible. */
    bool is_relative = placement->name[0] != '/';
    bool is_mapped = (is_relative || !has_build_id) &&
                     gmd_mapping_find(mapping, gmd_image_extent(image).start) == 0;
    const char *path = is_mapped && is_relative ? mapping->path : placement->name;
    if (!path[0] && getauxval(AT_EXECFN))
        path = gmd_pointer(getauxval(AT_EXECFN));

    struct gmd_module *module = module_new(image, placement, signature, path);
    if (module) {
        module->has_build_id = has_build_id;
        module->inode = is_mapped && !has_build_id ? mapping->inode : 0;
    }
    return module;
}

static bool define_locked(struct gmd_module *module)
{
    static char valid_path[PATH_MAX];
    gmd_text_copy(valid_path, sizeof(valid_path), module->path);

    Gmd__Module body = GMD__MODULE__INIT;
    body.path = valid_path;
    if (module->has_build_id)
        body.build_id =
            (ProtobufCBinaryData){module->signature.size_bytes, (uint8_t *)module->signature_copy};
    Gmd__Definition definition = GMD__DEFINITION__INIT;
    definition.body_case = GMD__DEFINITION__BODY_MODULE;
    definition.module = &body;

    module->id = gmd_dictionary_define(&definition);
    if (module->id == 0)
        return false;
    modules[module->id - 1] = module;
    atomic_store_explicit(&n_modules, module->id, memory_order_release);
    return true;
}

static struct gmd_module *add(const struct gmd_image *image,
                              const struct gmd_load_address *placement)
{
    struct gmd_mapping *mapping = malloc(sizeof(*mapping));
    struct gmd_module *fresh = mapping ? describe(image, placement, mapping) : NULL;
    free(mapping);
    if (!fresh)
        return NULL;

    pthread_mutex_lock(&lock);
    struct gmd_module *module = search(placement);
    if (!module && define_locked(fresh))
        module = fresh;
    pthread_mutex_unlock(&lock);

    if (module != fresh)
        free(fresh);
    return module;
}

static const struct gmd_module *find_main(struct gmd_module_finder *finder)
{
    const struct gmd_module *module = main_module;
    if (!module)
        main_module = module = add(&main_image, &main_placement);
    finder->has_failed |= !module;
    return module;
}

static bool was_seen_at(const struct gmd_module *module, uintptr_t address, uint64_t epoch)
{
    return module && module->seen_epoch == epoch &&
           gmd_address_range_holds(module->extent, address);
}

static struct gmd_module *recall(struct gmd_module *hinted, uintptr_t address, uint64_t epoch)
{
    if (was_seen_at(hinted, address, epoch))
        return hinted;
    for (uint32_t i = gmd_stacks_n_modules(); i-- > 0;)
        if (was_seen_at(modules[i], address, epoch))
            return modules[i];
    return NULL;
}

static struct gmd_module *ask_loader(struct gmd_module_finder *finder, struct gmd_module *hinted,
                                     uintptr_t address)
{
    struct gmd_load_address placement;
    struct gmd_image image;
    if (!gmd_loader_place(&placement, address))
        return NULL;

    struct gmd_module *module =
        hinted && is_placed_at(hinted, &placement) ? hinted : search(&placement);
    if (!module && gmd_stacks_n_modules() < GMD_MODULES_MAX && gmd_loader_image(&image, address))
        module = add(&image, &placement);
    if (module && finder->epoch)
        module->seen_epoch = finder->epoch;
    finder->has_failed |= !module;
    return module;
}

static const struct gmd_module *find_library(struct gmd_module_finder *finder, uintptr_t address)
{
    struct gmd_module *_Atomic *hint = &hints[(address >> 14) % N_HINTS];
    struct gmd_module *hinted = atomic_load_explicit(hint, memory_order_acquire);
    struct gmd_module *module = finder->epoch ? recall(hinted, address, finder->epoch) : NULL;

    if (!module)
        module = ask_loader(finder, hinted, address);
    if (module && module != hinted)
        atomic_store_explicit(hint, module, memory_order_release);
    return module;
}

void gmd_module_finder_init(struct gmd_module_finder *finder)
{
    finder->n_found = 0;
    finder->epoch = gmd_loader_is_slow() ? gmd_epoch() : 0;
    finder->has_failed = false;
}

const struct gmd_module *gmd_module_find(struct gmd_module_finder *finder, uintptr_t address)
{
    if (gmd_address_range_holds(main_placement.extent, address))
        return find_main(finder);
    for (size_t i = GMD_MIN(finder->n_found, GMD_MODULES_RECENT); i-- > 0;)
        if (gmd_address_range_holds(finder->recent[i]->extent, address))
            return finder->recent[i];

    const struct gmd_module *module = find_library(finder, address);
    if (module)
        finder->recent[finder->n_found++ % GMD_MODULES_RECENT] = module;
    return module;
}
