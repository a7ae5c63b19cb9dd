/*
 * The symbol reader, gpumemd-symbols: a child process of the daemon, with one thread. It opens a
 * job's executable or library with its debug file, indexed once for any number of lookups.
 */
#ifndef GMD_DAEMON_SYMBOLS_READER_READER_H
#define GMD_DAEMON_SYMBOLS_READER_READER_H

#include "daemon/symbols/reader/debug_info.h"
#include "daemon/symbols/reader/symbol_table.h"

/* Zero means empty. */
struct gmd_binary {
    struct gmd_elf_file file;
    struct gmd_elf_file debug_file;
    struct gmd_symbol_table symbols;
    struct gmd_debug_info debug_info;
};

struct gmd_source_frame {
    char function[GMD_SYMBOLS_NAME_BYTES]; /* Valid UTF-8, and empty if unknown; as is file. */
    char file[GMD_SYMBOLS_PATH_BYTES];
    uint32_t line;
};

/* Takes over fd. A file that is not ELF, or has another build id, gives an empty binary. */
void gmd_binary_init(struct gmd_binary *binary, int fd, const struct gmd_build_id *build_id);
void gmd_binary_deinit(struct gmd_binary *binary);

/* Describes the call that returns to the address, innermost first. Returns the number of frames. */
size_t gmd_binary_find(struct gmd_binary *binary, uint64_t return_address,
                       struct gmd_source_frame out[static GMD_SYMBOLS_MAX_DEPTH]);

#endif
