#include "injector/allocators/library.h"

#include <pthread.h>
#include <string.h>

#include "injector/stacks/modules.h"
#include "injector/stacks/stacks.h"

static void search(struct gmd_library *library)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    while (!library->is_loaded && library->n_modules_seen < gmd_stacks_n_modules()) {
        const struct gmd_module *module = gmd_module_by_id(library->n_modules_seen + 1);
        library->is_loaded = strstr(module->path, library->name) &&
                             gmd_loader_image(&library->image, module->extent.start);
        library->n_modules_seen++;
    }
    pthread_mutex_unlock(&lock);
}

bool gmd_library_is_caller(struct gmd_library *library)
{
    if (library->n_modules_seen < gmd_stacks_n_modules() && !library->is_loaded)
        search(library);
    if (!library->is_loaded)
        return false;

    struct gmd_address_range extent = gmd_image_extent(&library->image);
    return gmd_stacks_find_native(&extent, 1) != 0;
}
