#include "injector/base/gpus.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "cuda/cuda.h"
#include "injector/base/dictionary.h"
#include "proto/proto.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t ids[GMD_GPUS_MAX]; /* By ordinal. */
static _Atomic uint32_t n_gpus;
static struct gmd_gpu gpus[GMD_GPUS_MAX + 1]; /* Never changed once its id is out. */

static void format_uuid(char out[static 41], const CUuuid *uuid)
{
    out += sprintf(out, "GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        out += sprintf(out, "%s%02x", starts_group ? "-" : "", (uint8_t)uuid->bytes[i]);
    }
}

static uint64_t attribute(CUdevice_attribute which, int ordinal)
{
    int value = 0;
    CUresult result = gmd_driver.cuDeviceGetAttribute(&value, which, ordinal);
    return result == CUDA_SUCCESS && value > 0 ? (uint64_t)value : 0;
}

static uint32_t define(int ordinal)
{
    CUuuid uuid;
    char uuid_text[41];
    char name[128] = "";

    if (gmd_driver.cuDeviceGetUuid_v2(&uuid, ordinal) != CUDA_SUCCESS)
        return 0;
    format_uuid(uuid_text, &uuid);
    gmd_driver.cuDeviceGetName(name, sizeof(name) - 1, ordinal);
    uint64_t n_threads = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, ordinal) *
                         attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, ordinal);

    Gmd__Gpu gpu = GMD__GPU__INIT;
    gpu.uuid = uuid_text;
    gpu.name = name;
    gpu.ordinal = (uint32_t)ordinal;
    Gmd__Definition definition = GMD__DEFINITION__INIT;
    definition.body_case = GMD__DEFINITION__BODY_GPU;
    definition.gpu = &gpu;

    pthread_mutex_lock(&lock);
    uint32_t id = ids[ordinal];
    if (id == 0) {
        id = gmd_dictionary_define(&definition);
        if (id != 0) {
            gpus[id] = (struct gmd_gpu){.ordinal = ordinal, .n_resident_threads = n_threads};
            n_gpus = id;
            ids[ordinal] = id;
        }
    }
    pthread_mutex_unlock(&lock);
    return id;
}

static bool is_ordinal(int ordinal)
{
    return ordinal >= 0 && ordinal < (int)GMD_GPUS_MAX;
}

uint32_t gmd_gpus_known_id(int ordinal)
{
    return is_ordinal(ordinal) ? ids[ordinal] : 0;
}

uint32_t gmd_gpus_id(int ordinal)
{
    uint32_t id = gmd_gpus_known_id(ordinal);
    return id == 0 && is_ordinal(ordinal) ? define(ordinal) : id;
}

uint32_t gmd_gpus_count(void)
{
    return n_gpus;
}

const struct gmd_gpu *gmd_gpus_get(uint32_t id)
{
    return &gpus[id];
}
