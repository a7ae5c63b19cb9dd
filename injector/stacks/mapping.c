#include "injector/stacks/mapping.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DELETED " (deleted)"

static char *skip_field(char *text)
{
    text += strspn(text, " ");
    return text + strcspn(text, " ");
}

/* Turns the rest of a line, "permissions offset device inode path", into the inode and path. */
static int parse_file(struct gmd_mapping *mapping, char *rest)
{
    mapping->inode = strtoull(skip_field(skip_field(skip_field(rest))), &rest, 10);
    rest += strspn(rest, " ");
    if (rest[0] != '/')
        return -ENOENT;

    size_t length = strcspn(rest, "\n");
    size_t suffix = strlen(DELETED);
    if (length > suffix && memcmp(rest + length - suffix, DELETED, suffix) == 0)
        length -= suffix;
    memmove(mapping->path, rest, length);
    mapping->path[length] = '\0';
    return 0;
}

int gmd_mapping_find(struct gmd_mapping *out, uintptr_t address)
{
    /* Not /proc/self, which is empty once the first thread has exited. */
    FILE *maps = fopen("/proc/thread-self/maps", "rce");
    if (!maps)
        return -errno;

    int r = -ENOENT;
    while (fgets(out->path, sizeof(out->path), maps)) {
        char *rest;
        out->start = strtoull(out->path, &rest, 16);
        out->end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;
        if (address < out->end) {
            r = address >= out->start ? parse_file(out, rest) : -ENOENT;
            break;
        }
    }
    (void)fclose(maps);
    return r;
}
