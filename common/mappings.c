#include "common/mappings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int gmd_has_mapping(uint32_t pid, const char *name)
{
    /* Its own PID may be another's in a /proc of another namespace. */
    char path[32] = "/proc/self/maps";
    if (pid != GMD_THIS_PROCESS)
        snprintf(path, sizeof(path), "/proc/%u/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return -errno;

    char *line = NULL;
    size_t capacity = 0;
    int r = 0;
    while (r == 0 && getline(&line, &capacity, maps) > 0)
        r = strstr(line, name) != NULL;
    if (r == 0 && !feof(maps))
        r = -errno;
    free(line);
    fclose(maps);
    return r;
}
