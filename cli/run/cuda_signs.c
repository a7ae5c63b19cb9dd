#include "cli/run/cuda_signs.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/mappings.h"
#include "common/proc_stat.h"

#define THREAD_NAME_BYTES 18
#define DRIVER_FILE "/libcuda.so"
#define PATH_BYTES 64

/* Returns 1 if it does, 0 if it does not or that cannot be told, or a negative errno. */
static int lacks_variables(uint32_t pid, char *const variables[static GMD_N_TRACING_VARIABLES])
{
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "/proc/%u/environ", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return -errno;

    char *entry = NULL;
    size_t capacity = 0;
    unsigned missing = (1U << GMD_N_TRACING_VARIABLES) - 1;
    while (missing && getdelim(&entry, &capacity, '\0', file) > 0) {
        /* A program that sets its own title writes over its first environment. */
        if (!strchr(entry, '='))
            missing = 0;
        for (unsigned i = 0; i < GMD_N_TRACING_VARIABLES; i++)
            if (strcmp(entry, variables[i]) == 0)
                missing &= ~(1U << i);
    }
    int r = missing && !ferror(file);
    free(entry);
    fclose(file);
    return r;
}

int gmd_has_driver(uint32_t pid)
{
    return gmd_has_mapping(pid, DRIVER_FILE);
}

enum gmd_cuda_sign gmd_sign_from_files(uint32_t pid,
                                       char *const variables[static GMD_N_TRACING_VARIABLES])
{
    /* Twice, as the environment reads empty for a moment in an exec. */
    for (int i = 0; i < 2; i++) {
        int r = lacks_variables(pid, variables);
        if (r == -EACCES || r == -EPERM)
            return GMD_SIGN_DENIED;
        if (r != 1 || gmd_has_driver(pid) != 1)
            return GMD_SIGN_NONE;
    }
    return GMD_SIGN_DRIVER;
}

/*
 * The driver's first thread is named with a number. nvidia-smi has it too, but maps no device of a
 * context. A context's own thread comes too late to catch a process that then ends at once.
 */
static enum gmd_driver_stage stage_of(uint32_t pid, const char *thread)
{
    if (strcmp(thread, "cuda-EvtHandlr\n") == 0)
        return GMD_DRIVER_HAS_CONTEXT;
    if (strncmp(thread, "cuda", 4) != 0 || strspn(thread + 4, "0123456789abcdef") != 11)
        return GMD_DRIVER_NOT_STARTED;
    return gmd_has_mapping(pid, GMD_CONTEXT_DEVICE) == 1 ? GMD_DRIVER_HAS_CONTEXT
                                                         : GMD_DRIVER_STARTED;
}

enum gmd_driver_stage gmd_find_driver_stage(uint32_t pid)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "/proc/%u/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return GMD_DRIVER_NOT_STARTED;

    enum gmd_driver_stage highest = GMD_DRIVER_NOT_STARTED;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char name[THREAD_NAME_BYTES];
        snprintf(path, sizeof(path), "task/%.16s/comm", entry->d_name);
        if (entry->d_name[0] == '.' || gmd_proc_read_text(name, sizeof(name), pid, path) != 0)
            continue;
        enum gmd_driver_stage stage = stage_of(pid, name);
        highest = stage > highest ? stage : highest;
    }
    closedir(folder);
    return highest;
}
