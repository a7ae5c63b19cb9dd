/* The node's GPUs and faults, as the environment describes them. */
#include "settings.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/common.h"
#include "common/units.h"
#include "node.h"

static char folder[PATH_MAX];
static char faults[512];
static int n_gpus;
static uint64_t total_bytes;

static uint64_t read_number(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 10) : fallback;
}

/* Read once, since a later getenv could race with the program's setenv. */
__attribute__((constructor)) static void read_environment(void)
{
    const char *text = getenv("GMD_SIM_DIR");
    snprintf(folder, sizeof(folder), "%s", text ? text : "");
    text = getenv("GMD_SIM_FAULTS");
    snprintf(faults, sizeof(faults), ",%s,", text ? text : "");
    n_gpus = (int)GMD_MIN(read_number("GMD_SIM_GPUS", 3), SIM_GPUS_MAX);
    total_bytes = read_number("GMD_SIM_GPU_MIB", 81559) * GMD_MIB;
}

bool sim_shared_path(char out[PATH_MAX], const char *name)
{
    return *folder && snprintf(out, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

int sim_n_gpus(void)
{
    return n_gpus;
}

uint64_t sim_gpu_total_bytes(void)
{
    return total_bytes;
}

void sim_gpu_uuid(int gpu, unsigned char out[16])
{
    /* Bytes above 0x7f catch a reader that prints CUuuid's signed chars. */
    for (int i = 0; i < 16; i++)
        out[i] = (unsigned char)(0xa0 + gpu + 0x11 * i);
}

void sim_gpu_uuid_text(int gpu, char out[SIM_UUID_TEXT_BYTES])
{
    unsigned char uuid[16];
    sim_gpu_uuid(gpu, uuid);
    char *end = stpcpy(out, "GPU");
    for (int i = 0; i < 16; i++) {
        if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10)
            *end++ = '-';
        end += snprintf(end, 3, "%02x", uuid[i]);
    }
}

bool sim_fault(const char *name)
{
    char text[PATH_MAX];
    snprintf(text, sizeof(text), ",%s,", name);
    if (strstr(faults, text))
        return true;

    int saved_errno = errno;
    bool on = sim_shared_path(text, name) && access(text, F_OK) == 0;
    errno = saved_errno;
    return on;
}

void sim_fault_hang(const char *name)
{
    while (sim_fault(name))
        poll(NULL, 0, 10);
}
