/* Function names from an ELF symbol table. Zero means empty. */
#ifndef GMD_DAEMON_SYMBOLS_READER_SYMBOL_TABLE_H
#define GMD_DAEMON_SYMBOLS_READER_SYMBOL_TABLE_H

#include <gelf.h>
#include <stdbool.h>

#include "daemon/symbols/reader/ranges.h"

struct gmd_symbol_table {
    Elf *elf; /* Borrowed. */
    size_t names_section;
    struct gmd_ranges functions;
};

/* type is SHT_SYMTAB or SHT_DYNSYM. Returns false if elf is NULL or has no functions there. */
bool gmd_symbol_table_init(struct gmd_symbol_table *table, Elf *elf, uint32_t type);
void gmd_symbol_table_deinit(struct gmd_symbol_table *table);

/* The function whose code holds the address, never just the nearest one; or NULL. */
const char *gmd_symbol_table_find(const struct gmd_symbol_table *table, uint64_t address);

#endif
