#include "common/file_number.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int64_t gmd_file_number(const char *folder, const char *name, const char *start, int base)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return -2;

    char line[256];
    size_t length = strlen(start);
    int64_t number = -1;
    while (number < 0 && fgets(line, sizeof(line), file)) {
        if (strncmp(line, start, length) != 0)
            continue;
        char *end;
        uint64_t value = strtoull(line + length, &end, base);
        if (end > line + length)
            number = (int64_t)(value & INT64_MAX);
    }
    fclose(file);
    return number;
}
