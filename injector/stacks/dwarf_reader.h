/* Reads DWARF's numbers from a range of memory, and never outside it. For step.c alone. */
#ifndef GMD_INJECTOR_STACKS_DWARF_READER_H
#define GMD_INJECTOR_STACKS_DWARF_READER_H

#include "injector/stacks/peek.h"

struct reader {
    uintptr_t at;
    uintptr_t end;
    bool failed; /* From then on every read gives 0. */
};

static inline bool skip(struct reader *reader, uint64_t size_bytes)
{
    reader->failed |= size_bytes > reader->end - reader->at;
    if (!reader->failed)
        reader->at += size_bytes;
    return !reader->failed;
}

static inline uint64_t read_fixed(struct reader *reader, size_t size_bytes)
{
    uint64_t value = 0;
    if (skip(reader, size_bytes))
        memcpy(&value, gmd_pointer(reader->at - size_bytes), size_bytes);
    return value;
}

static inline uint64_t read_leb128(struct reader *reader, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 56; shift += 7) {
        uint64_t byte = read_fixed(reader, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) ? value | UINT64_MAX << (shift + 7) : value;
    }
    reader->failed = true;
    return 0;
}

static inline uint64_t read_unsigned(struct reader *reader)
{
    return read_leb128(reader, false);
}

static inline uintptr_t read_relative(struct reader *reader, uintptr_t base)
{
    return base + (uintptr_t)(int32_t)read_fixed(reader, 4);
}

#endif
