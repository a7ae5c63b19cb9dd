#include "injector/allocators/library.h"

#include <pthread.h>

#include "injector/stacks/epoch.h"
#include "injector/stacks/loader.h"
#include "injector/stacks/stacks.h"

static void search(struct gmd_library *library)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    uint64_t epoch = gmd_epoch();

    if (epoch && epoch == library->searched_epoch)
        return;
    pthread_mutex_lock(&lock);
    if (!library->is_loaded)
        library->is_loaded = gmd_loader_find(&library->image, library->name);
    library->searched_epoch = epoch;
    pthread_mutex_unlock(&lock);
}

bool gmd_library_is_caller(struct gmd_library *library)
{
    if (!library->is_loaded)
        search(library);
    if (!library->is_loaded)
        return false;

    struct gmd_address_range extent = gmd_image_extent(&library->image);
    return gmd_stacks_find_native(&extent, 1) != 0;
}
