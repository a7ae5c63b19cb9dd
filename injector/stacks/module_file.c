/* Opens the very file that a module was loaded from. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/common.h"
#include "injector/stacks/mapping.h"
#include "injector/stacks/modules.h"
#include "injector/stacks/stacks.h"

static bool has_signature(const struct gmd_module *module, int fd)
{
    uint8_t piece[128];

    for (size_t at = 0; at < module->signature.size_bytes; at += sizeof(piece)) {
        size_t size_bytes = GMD_MIN(sizeof(piece), module->signature.size_bytes - at);
        off_t offset = module->signature_offset + (off_t)at;
        if (pread(fd, piece, size_bytes, offset) != (ssize_t)size_bytes ||
            memcmp(piece, module->signature_copy + at, size_bytes) != 0)
            return false;
    }
    return true;
}

static int open_if_same(const struct gmd_module *module, const char *path)
{
    /* Whatever has taken the file's name may be a device, which even opening could disturb. */
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -ESTALE;

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) == 0 && (module->has_build_id || status.st_ino == module->inode) &&
        has_signature(module, fd))
        return fd;
    close(fd);
    return -ESTALE;
}

/* Finds a file that was renamed; and, if the kernel lets this process, one that was deleted. */
static int open_mapped(const struct gmd_module *module)
{
    struct gmd_mapping *mapping = calloc(1, sizeof(*mapping));
    if (!mapping)
        return -ENOMEM;

    int r = gmd_mapping_find(mapping, module->extent.start);
    if (r == 0 && (r = open_if_same(module, mapping->path)) < 0) {
        (void)snprintf(mapping->path, sizeof(mapping->path),
                       "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, mapping->start, mapping->end);
        r = open_if_same(module, mapping->path);
    }
    free(mapping);
    return r;
}

static int open_module(const struct gmd_module *module)
{
    int fd = module->is_main ? open_if_same(module, "/proc/thread-self/exe") : -ENOENT;
    if (fd < 0)
        fd = open_if_same(module, module->path);
    if (fd >= 0)
        return fd;

    int mapped = open_mapped(module);
    return mapped >= 0 ? mapped : fd;
}

int gmd_stacks_open_module(uint32_t module)
{
    const struct gmd_module *known = gmd_module_by_id(module);
    return known ? open_module(known) : -EINVAL;
}
