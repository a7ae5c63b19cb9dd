/*
 * The floor: what CUPTI's record of every launch costs any tracer. It turns on the activity kinds
 * that GPUMEM_KERNELS=on does, and throws their records away.
 */
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/common.h"
#include "common/units.h"

#define ACTIVITY_BUFFER_BYTES (128 * GMD_KIB) /* As the injector's. */
#define CALL(name, ...) check(((__typeof__(name) *)dlsym(cupti, #name))(__VA_ARGS__), #name)

__attribute__((visibility("default"))) int InitializeInjection(void);

/* A floor that quietly did not attach would pass for a very cheap one. */
static void check(CUptiResult result, const char *call)
{
    if (result == CUPTI_SUCCESS)
        return;
    fprintf(stderr, "bench-floor: %s failed with CUPTI error %d\n", call, (int)result);
    _Exit(1);
}

static void *open_cupti(void)
{
    const char *names[] = {getenv("GPUMEM_CUPTI"), "libcupti.so.13", "libcupti.so.12"};
    const int modes[] = {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW};

    for (size_t mode = 0; mode < GMD_COUNT(modes); mode++) {
        for (size_t i = 0; i < GMD_COUNT(names); i++) {
            void *cupti = names[i] ? dlopen(names[i], modes[mode]) : NULL;
            if (cupti)
                return cupti;
        }
    }
    fputs("bench-floor: cannot open CUPTI; set GPUMEM_CUPTI to the library's path\n", stderr);
    _Exit(1);
}

static void on_callback(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data)
{
    (void)context, (void)domain, (void)id, (void)data;
}

static void on_buffer_wanted(uint8_t **buffer, size_t *size_bytes, size_t *max_records)
{
    *buffer = malloc(ACTIVITY_BUFFER_BYTES);
    *size_bytes = *buffer ? ACTIVITY_BUFFER_BYTES : 0;
    *max_records = 0;
}

static void on_buffer_full(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size_bytes,
                           size_t valid_bytes)
{
    (void)context, (void)stream, (void)size_bytes, (void)valid_bytes;
    free(buffer);
}

int InitializeInjection(void)
{
    void *cupti = open_cupti();
    CUpti_SubscriberHandle subscriber;

    CALL(cuptiSubscribe, &subscriber, on_callback, NULL);
    CALL(cuptiActivityRegisterCallbacks, on_buffer_wanted, on_buffer_full);
    CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMCPY);
    CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMSET);
    return 1;
}
