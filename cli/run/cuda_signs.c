#include "cli/run/cuda_signs.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/proc_stat.h"

#define THREAD_NAME_BYTES 18
#define DRIVER_FILE "/libcuda.so"
#define PATH_BYTES 64

static FILE *open_file(uint32_t pid, const char *name)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
    return fopen(path, "re");
}

/* Returns 1 if it does, 0 if it does not or that cannot be told, or a negative errno. */
static int lacks_variables(uint32_t pid, char *const variables[static GMD_N_TRACING_VARIABLES])
{
    FILE *file = open_file(pid, "environ");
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
    FILE *file = open_file(pid, "maps");
    if (!file)
        return -errno;

    char *line = NULL;
    size_t capacity = 0;
    bool is_found = false;
    while (!is_found && getline(&line, &capacity, file) > 0)
        is_found = strstr(line, DRIVER_FILE) != NULL;
    free(line);
    fclose(file);
    return is_found;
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

/* cuInit starts one that is named with a number, and a context starts the other. */
static bool is_drivers(const char *name)
{
    return strcmp(name, "cuda-EvtHandlr\n") == 0 ||
           (strncmp(name, "cuda", 4) == 0 && strspn(name + 4, "0123456789abcdef") == 11);
}

bool gmd_has_driver_thread(uint32_t pid)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "/proc/%u/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return false;

    bool is_found = false;
    for (const struct dirent *entry; !is_found && (entry = readdir(folder));) {
        char name[THREAD_NAME_BYTES];
        snprintf(path, sizeof(path), "task/%.16s/comm", entry->d_name);
        is_found = entry->d_name[0] != '.' &&
                   gmd_proc_read_text(name, sizeof(name), pid, path) == 0 && is_drivers(name);
    }
    closedir(folder);
    return is_found;
}
