#include "cli/run/kokkos.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/message.h"
#include "common/common.h"
#include "common/units.h"

#define MAX_WORDS 32U              /* A launcher's options come before the program. */
#define SCAN_BYTES (256 * GMD_MIB) /* Debugging data, which can be far more, comes last. */
#define LIBRARY "kokkoscore.so."

bool gmd_kokkos_is_given_a_tool(char *const *argv)
{
    for (; *argv; argv++)
        if (strstr(*argv, "-kokkos-tools-lib") || strstr(*argv, GMD_KOKKOS_VARIABLE "=") ||
            strstr(*argv, GMD_OLD_KOKKOS_VARIABLE "="))
            return true;
    return false;
}

static const char *find(const char *image, size_t size_bytes, const char *text)
{
    return memmem(image, size_bytes, text, strlen(text));
}

static bool image_is_old(const char *image, size_t size_bytes)
{
    const char *library = find(image, size_bytes, LIBRARY);
    if (!library)
        return find(image, size_bytes, GMD_OLD_KOKKOS_VARIABLE) &&
               !find(image, size_bytes, GMD_KOKKOS_VARIABLE);

    /* Kokkos's own version, or that of the Trilinos that holds it. */
    char version[8];
    library += strlen(LIBRARY);
    snprintf(version, sizeof(version), "%.*s",
             (int)GMD_MIN(sizeof(version) - 1, (size_t)(image + size_bytes - library)), library);
    return fnmatch("3.[0-6]*", version, 0) == 0 || fnmatch("1[23]*", version, 0) == 0;
}

/* Returns 1 or 0, or -1 if the path names no program. */
static int file_is_old(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || access(path, X_OK) < 0)
        return -1;

    size_t size_bytes = GMD_MIN((size_t)status.st_size, SCAN_BYTES);
    int fd = size_bytes >= SELFMAG ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return 0;
    char *image = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (image == MAP_FAILED)
        return 0;

    bool is_old = memcmp(image, ELFMAG, SELFMAG) == 0 && image_is_old(image, size_bytes);
    munmap(image, size_bytes);
    return is_old;
}

static bool word_is_old(const char *word)
{
    const char *folders = strchr(word, '/') ? NULL : getenv("PATH");
    int r = folders ? -1 : file_is_old(word);

    while (r < 0 && folders && *folders) {
        int length = (int)strcspn(folders, ":");
        char *path = gmd_sprintf("%.*s%s%s", length, folders, length ? "/" : "", word);
        r = file_is_old(path);
        free(path);
        folders += length + (folders[length] == ':');
    }
    return r > 0;
}

bool gmd_kokkos_is_old(char *const *argv)
{
    for (size_t i = 0; i < MAX_WORDS && argv[i]; i++)
        if (argv[i][0] != '-' && word_is_old(argv[i]))
            return true;
    return false;
}
