/* Writes a Python pickle of protocol 4, with only the opcodes that memory_viz's own reader knows.
 */
#ifndef GMD_CLI_SNAPSHOT_PICKLE_H
#define GMD_CLI_SNAPSHOT_PICKLE_H

#include <stdio.h>

#include "common/map.h"

/* Those that have no argument. */
enum gmd_pickle_op {
    GMD_PICKLE_MARK = '(',
    GMD_PICKLE_DICT = 'd', /* Of the keys and values since the mark. */
    GMD_PICKLE_EMPTY_LIST = ']',
    GMD_PICKLE_APPEND = 'a',
};

struct gmd_pickle {
    FILE *file;
    uint32_t n_memos;
    struct gmd_map words; /* Of uint32_t: a memo, by the address of the text. */
};

void gmd_pickle_begin(struct gmd_pickle *pickle, FILE *file);
void gmd_pickle_end(struct gmd_pickle *pickle);

static inline void gmd_pickle_put(struct gmd_pickle *pickle, enum gmd_pickle_op op)
{
    putc_unlocked((int)op, pickle->file);
}

void gmd_pickle_number(struct gmd_pickle *pickle, uint64_t number); /* Below 2^63. */
void gmd_pickle_text(struct gmd_pickle *pickle, const char *text);  /* Valid UTF-8. */
/* The same for a constant, which is spelled out only once. */
void gmd_pickle_word(struct gmd_pickle *pickle, const char *word);

/* Returns a memo, never 0, by which gmd_pickle_recall gives the last object again. */
uint32_t gmd_pickle_remember(struct gmd_pickle *pickle);
void gmd_pickle_recall(struct gmd_pickle *pickle, uint32_t memo);

#endif
