/* An open ELF file, and the only way in which the child opens one by name. */
#ifndef GMD_DAEMON_SYMBOLS_READER_ELF_FILE_H
#define GMD_DAEMON_SYMBOLS_READER_ELF_FILE_H

#include <gelf.h>
#include <stdbool.h>

#include "daemon/symbols/request.h"

/* Zero means none. */
struct gmd_elf_file {
    Elf *elf;
    int fd;
};

/* False if size_bytes is 0, negative or too large. */
bool gmd_build_id_init(struct gmd_build_id *out, const void *bytes, ssize_t size_bytes);

/* Takes over fd. Gives none unless it is an ELF file with the build id, where one is given. */
struct gmd_elf_file gmd_elf_file_adopt(int fd, const struct gmd_build_id *build_id);

/* Gives none unless every user could read the file, and it has the build id. */
struct gmd_elf_file gmd_elf_file_open_public(const char *path, const struct gmd_build_id *build_id);

/* The same for the build id's debug file, in the system's folder of them. */
struct gmd_elf_file gmd_elf_file_open_debug(const struct gmd_build_id *build_id);

void gmd_elf_file_close(struct gmd_elf_file *file);

#endif
