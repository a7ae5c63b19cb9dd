/* Keeps another thread inside dl_iterate_phdr, as one that waits for Python's GIL there is. */
#ifndef GMD_TESTS_INJECTOR_STACKS_HOLD_LOADER_H
#define GMD_TESTS_INJECTOR_STACKS_HOLD_LOADER_H

#include <link.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_t loader_holder;
static pthread_barrier_t loader_barrier;

static inline int wait_in_loader(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    (void)info, (void)info_bytes, (void)context;
    pthread_barrier_wait(&loader_barrier);
    pthread_barrier_wait(&loader_barrier);
    return 1;
}

static inline void *enter_loader(void *context)
{
    dl_iterate_phdr(wait_in_loader, context);
    return NULL;
}

static inline void hold_loader(void)
{
    pthread_barrier_init(&loader_barrier, NULL, 2);
    if (pthread_create(&loader_holder, NULL, enter_loader, NULL) != 0)
        abort();
    pthread_barrier_wait(&loader_barrier);
}

static inline void release_loader(void)
{
    pthread_barrier_wait(&loader_barrier);
    pthread_join(loader_holder, NULL);
}

#endif
