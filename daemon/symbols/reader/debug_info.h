/*
 * Functions, lines and inlined calls from DWARF. It uses libdw alone, and not libdwfl, which would
 * search for files and ask debuginfod servers.
 */
#ifndef GMD_DAEMON_SYMBOLS_READER_DEBUG_INFO_H
#define GMD_DAEMON_SYMBOLS_READER_DEBUG_INFO_H

#include <elfutils/libdw.h>

#include "common/map.h"
#include "daemon/symbols/reader/elf_file.h"
#include "daemon/symbols/reader/ranges.h"

/* The strings belong to the file; each may be NULL. */
struct gmd_source_place {
    const char *function; /* Mangled, if the file has it so. */
    const char *folder;   /* What a relative file is relative to. */
    const char *file;
    uint32_t line;
};

/* Zero means empty. */
struct gmd_debug_info {
    Dwarf *dwarf;
    struct gmd_elf_file shared_file; /* What dwz moved out of several files. */
    Dwarf *shared;
    struct gmd_ranges units;
    struct gmd_map functions; /* A struct gmd_ranges for each unit that was looked into. */
};

/* Returns false, with info empty, if elf is NULL or describes no code. elf is borrowed. */
bool gmd_debug_info_init(struct gmd_debug_info *info, Elf *elf);
void gmd_debug_info_deinit(struct gmd_debug_info *info);

/* Writes the places innermost first, all but the last inlined, and returns their number. */
size_t gmd_debug_info_find(struct gmd_debug_info *info, uint64_t address,
                           struct gmd_source_place out[static GMD_SYMBOLS_MAX_DEPTH]);

#endif
