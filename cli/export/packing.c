/* A byte for the type, a byte with a bit for each word that differs, and then each difference. */
#include "cli/export/packing.h"

#include <string.h>

/* The first word of a record is its type. */
#define N_WORDS (sizeof(struct gmd_walk_record) / sizeof(uint64_t))
_Static_assert(offsetof(struct gmd_walk_record, memory) == sizeof(uint64_t) && N_WORDS <= 9,
               "a byte has a bit for each word after the type");

static size_t used_words(enum gmd_record_type type)
{
    size_t size_bytes = type == GMD_RECORD_WORK     ? sizeof(struct gmd_work_record)
                        : type == GMD_RECORD_SPAN   ? sizeof(struct gmd_span_record)
                        : type == GMD_RECORD_METRIC ? sizeof(struct gmd_metric_record)
                                                    : sizeof(struct gmd_memory_record);
    return 1 + size_bytes / sizeof(uint64_t);
}

size_t gmd_record_pack(struct gmd_packing *packing, const struct gmd_walk_record *record,
                       uint8_t out[static GMD_PACKED_MAX_BYTES])
{
    uint64_t *last = packing->last[record->type].words;
    uint8_t *end = out + 2;
    unsigned changed = 0;

    for (size_t i = 1, n = used_words(record->type); i < n; i++) {
        uint64_t word;
        memcpy(&word, (const char *)record + i * sizeof(word), sizeof(word));
        uint64_t difference = word - last[i];
        if (difference == 0)
            continue;
        last[i] = word;
        changed |= 1U << (i - 1);
        /* The sign goes in the lowest bit, and then seven bits go in each byte. */
        uint64_t rest = difference << 1 ^ (0 - (difference >> 63));
        for (; rest >= 0x80; rest >>= 7)
            *end++ = (uint8_t)(rest | 0x80);
        *end++ = (uint8_t)rest;
    }
    out[0] = (uint8_t)record->type;
    out[1] = (uint8_t)changed;
    return (size_t)(end - out);
}

const struct gmd_walk_record *gmd_record_unpack(struct gmd_packing *packing, const uint8_t **at)
{
    const uint8_t *next = *at;
    enum gmd_record_type type = *next++;

    for (unsigned changed = *next++; changed; changed &= changed - 1) {
        uint64_t rest = 0;
        unsigned shift = 0;
        do {
            rest |= (uint64_t)(*next & 0x7f) << shift;
            shift += 7;
        } while (*next++ & 0x80);
        packing->last[type].words[1 + __builtin_ctz(changed)] += rest >> 1 ^ (0 - (rest & 1));
    }
    *at = next;
    packing->last[type].record.type = type;
    return &packing->last[type].record;
}
