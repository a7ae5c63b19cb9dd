#include "cli/snapshot/pickle.h"

#include <string.h>

#include "cli/base/message.h"

enum {
    PROTO = 0x80,
    STOP = '.',
    BININT1 = 'K',
    BININT = 'J',
    LONG1 = 0x8a,
    BINUNICODE = 'X',
    MEMOIZE = 0x94,
    BINGET = 'h',
    LONG_BINGET = 'j',
};

static void put(struct gmd_pickle *pickle, int op, uint64_t argument, unsigned n_bytes)
{
    putc_unlocked(op, pickle->file);
    for (unsigned i = 0; i < n_bytes; i++)
        putc_unlocked((uint8_t)(argument >> 8 * i), pickle->file);
}

void gmd_pickle_begin(struct gmd_pickle *pickle, FILE *file)
{
    *pickle = (struct gmd_pickle){.file = file, .words = GMD_MAP_INIT(uint32_t)};
    put(pickle, PROTO, 4, 1);
}

void gmd_pickle_end(struct gmd_pickle *pickle)
{
    put(pickle, STOP, 0, 0);
    gmd_map_deinit(&pickle->words);
}

void gmd_pickle_number(struct gmd_pickle *pickle, uint64_t number)
{
    if (number <= UINT8_MAX) {
        put(pickle, BININT1, number, 1);
    } else if (number <= INT32_MAX) {
        put(pickle, BININT, number, 4);
    } else {
        putc_unlocked(LONG1, pickle->file);
        put(pickle, sizeof(number), number, sizeof(number));
    }
}

void gmd_pickle_text(struct gmd_pickle *pickle, const char *text)
{
    put(pickle, BINUNICODE, strlen(text), 4);
    fputs_unlocked(text, pickle->file);
}

void gmd_pickle_word(struct gmd_pickle *pickle, const char *word)
{
    uint32_t *memo = gmd_must(gmd_map_put(&pickle->words, (uintptr_t)word));

    if (*memo) {
        gmd_pickle_recall(pickle, *memo);
        return;
    }
    gmd_pickle_text(pickle, word);
    *memo = gmd_pickle_remember(pickle);
}

uint32_t gmd_pickle_remember(struct gmd_pickle *pickle)
{
    put(pickle, MEMOIZE, 0, 0);
    return ++pickle->n_memos;
}

void gmd_pickle_recall(struct gmd_pickle *pickle, uint32_t memo)
{
    if (memo - 1 <= UINT8_MAX)
        put(pickle, BINGET, memo - 1, 1);
    else
        put(pickle, LONG_BINGET, memo - 1, 4);
}
