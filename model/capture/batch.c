#include "model/capture/batch.h"

#include <endian.h>
#include <string.h>

#include "common/common.h"

#define TOP_BITS UINT64_C(0x8080808080808080)
#define LOW_BITS UINT64_C(0x0101010101010101)

#define MEMBER(Type, message, offset) (*(Type *)(void *)((char *)(message) + (offset)))

struct span {
    const uint8_t *at, *end;
};

static uint64_t load_word(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof(word));
    return le64toh(word);
}

static bool take_varint_slowly(struct span *span, uint64_t *out)
{
    *out = 0;
    for (unsigned shift = 0; shift < 64 && span->at < span->end; shift += 7) {
        uint8_t byte = *span->at++;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Closes up the groups of seven bits. */
static uint64_t squeeze(uint64_t word)
{
    word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
    word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
    return (word & UINT64_C(0x000000000fffffff)) | (word & UINT64_C(0x0fffffff00000000)) >> 4;
}

/* Takes all the numbers that end in each word at once, so that few branches depend on lengths. */
static inline bool take_column(struct span span, void *values, bool is_wide, size_t *out_n)
{
    uint64_t *wide = values;
    uint32_t *narrow = values;
    size_t n = 0;

#define PUT(value) (is_wide ? (wide[n++] = (value)) : (narrow[n++] = (uint32_t)(value)))
    while (span.at < span.end) {
        uint64_t word = span.end - span.at >= 8 ? load_word(span.at) : TOP_BITS;
        uint64_t ends = ~word & TOP_BITS;
        if (ends == TOP_BITS) {
            for (size_t i = 0; i < 8; i++)
                PUT(span.at[i]);
            span.at += 8;
        } else if (ends) {
            span.at += 8 - (unsigned)__builtin_clzll(ends) / 8;
            for (unsigned first = 0; ends; ends &= ends - 1) {
                PUT(squeeze((word & (ends ^ (ends - 1))) >> first));
                first = (unsigned)__builtin_ctzll(ends) + 1;
            }
        } else {
            struct span rest = span;
            if (!take_varint_slowly(&rest, &word))
                return false;
            span.at = rest.at;
            PUT(word);
        }
    }
#undef PUT
    *out_n = n;
    return true;
}

static size_t count_varints(struct span span)
{
    size_t n = 0;

    for (; span.end - span.at >= 8; span.at += 8)
        n += (~load_word(span.at) >> 7 & LOW_BITS) * LOW_BITS >> 56;
    for (; span.at < span.end; span.at++)
        n += *span.at < 0x80;
    return n;
}

static bool is_needed_for_totals(const struct gmd_batch_decoder *decoder,
                                 const ProtobufCMessage *message, size_t offset)
{
    return message == &decoder->memory.base ? offset != offsetof(Gmd__MemoryBatch, address_delta)
                                            : offset == offsetof(Gmd__ActivityBatch, work);
}

static bool decode_column(struct gmd_batch_decoder *decoder, ProtobufCMessage *message,
                          const ProtobufCFieldDescriptor *field, struct span span)
{
    size_t *n = &MEMBER(size_t, message, field->quantifier_offset);
    uint64_t *values = (void *)(decoder->columns.data + decoder->columns.size_bytes);

    if (*n > 0 || span.at == span.end || span.end[-1] >= 0x80)
        return false;
    if (decoder->totals_only && !is_needed_for_totals(decoder, message, field->offset)) {
        MEMBER(void *, message, field->offset) = decoder->zeros.data;
        *n = count_varints(span);
        return true;
    }

    bool is_signed = field->type == PROTOBUF_C_TYPE_SINT64;
    bool is_wide = is_signed || field->type == PROTOBUF_C_TYPE_UINT64;
    if (is_wide ? !take_column(span, values, true, n)
                : field->type != PROTOBUF_C_TYPE_UINT32 || !take_column(span, values, false, n))
        return false;
    for (size_t i = 0, n_signed = is_signed ? *n : 0; i < n_signed; i++)
        values[i] = values[i] >> 1 ^ (0 - (values[i] & 1));
    MEMBER(void *, message, field->offset) = values;
    decoder->columns.size_bytes += *n * sizeof(*values);
    return true;
}

/* The storage for the one message that may be inside this one, or NULL. */
static ProtobufCMessage *enter(struct gmd_batch_decoder *decoder, ProtobufCMessage *message,
                               const ProtobufCFieldDescriptor *field)
{
    ProtobufCMessage *const known[] = {&decoder->report.base, &decoder->memory.base,
                                       &decoder->activity.base};

    for (size_t i = 0; i < GMD_COUNT(known); i++) {
        if (field->descriptor != known[i]->descriptor ||
            MEMBER(uint32_t, message, field->quantifier_offset) != 0)
            continue;
        MEMBER(uint32_t, message, field->quantifier_offset) = field->id;
        return MEMBER(ProtobufCMessage *, message, field->offset) = known[i];
    }
    return NULL;
}

static bool set_number(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       uint64_t value)
{
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return false;
    if (field->type == PROTOBUF_C_TYPE_UINT64)
        MEMBER(uint64_t, message, field->offset) = value;
    else if (field->type == PROTOBUF_C_TYPE_UINT32)
        MEMBER(uint32_t, message, field->offset) = (uint32_t)value;
    else
        return false;
    return true;
}

/* Leaves *inner at the message inside, if there is one, and *span at its bytes. */
static bool decode_fields(struct gmd_batch_decoder *decoder, ProtobufCMessage **inner,
                          struct span *span)
{
    ProtobufCMessage *message = *inner;

    *inner = NULL;
    for (struct span rest = *span; rest.at < rest.end;) {
        uint64_t tag;
        uint64_t value;
        if (!take_varint_slowly(&rest, &tag) || !take_varint_slowly(&rest, &value) ||
            tag > UINT16_MAX)
            return false;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(message->descriptor, (unsigned)(tag >> 3));
        if (field && (tag & 7) == PROTOBUF_C_WIRE_TYPE_VARINT && set_number(message, field, value))
            continue;
        if (!field || (tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
            value > (size_t)(rest.end - rest.at))
            return false;

        struct span part = {rest.at, rest.at + value};
        rest.at = part.end;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            if (!decode_column(decoder, message, field, part))
                return false;
            continue;
        }
        if (!(*inner = enter(decoder, message, field)))
            return false;
        *span = part;
    }
    return true;
}

/* No column has more numbers than bytes. */
static bool make_room(struct gmd_batch_decoder *decoder, size_t size_bytes)
{
    struct gmd_buffer *zeros = &decoder->zeros;
    size_t room_bytes = size_bytes * sizeof(uint64_t);

    if (decoder->totals_only && zeros->size_bytes < room_bytes) {
        if (gmd_buffer_reserve(zeros, room_bytes - zeros->size_bytes) < 0)
            return false;
        memset(zeros->data + zeros->size_bytes, 0, room_bytes - zeros->size_bytes);
        zeros->size_bytes = room_bytes;
    }
    decoder->columns.size_bytes = 0;
    return gmd_buffer_reserve(&decoder->columns, room_bytes) == 0;
}

const Gmd__Event *gmd_batch_decode(struct gmd_batch_decoder *decoder, const uint8_t *data,
                                   size_t size_bytes)
{
    struct span span = {data, data + size_bytes};
    ProtobufCMessage *message = &decoder->event.base;

    gmd__event__init(&decoder->event);
    gmd__report__init(&decoder->report);
    gmd__memory_batch__init(&decoder->memory);
    gmd__activity_batch__init(&decoder->activity);
    if (!decode_fields(decoder, &message, &span) || !message ||
        !decode_fields(decoder, &message, &span) || !message ||
        !make_room(decoder, (size_t)(span.end - span.at)) ||
        !decode_fields(decoder, &message, &span))
        return NULL;
    return &decoder->event;
}

void gmd_batch_decoder_deinit(struct gmd_batch_decoder *decoder)
{
    gmd_buffer_deinit(&decoder->columns);
    gmd_buffer_deinit(&decoder->zeros);
}
