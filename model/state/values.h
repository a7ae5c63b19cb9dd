/* Tables, figures, times and short texts, as the whole model keeps them. */
#ifndef GMD_MODEL_STATE_VALUES_H
#define GMD_MODEL_STATE_VALUES_H

#include "model/ask.h"

#define GMD_UUID_BYTES 96U
/* No figure is believed above 1 PiB, so that sums of thousands cannot overflow. */
#define GMD_BYTES_MAX (INT64_C(1) << 50)

#define GMD_TABLE(type)                                                                            \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t n;                                                                                  \
        size_t capacity;                                                                           \
    }

/* Makes a copy of a message of plain numbers independent of the event that it came in. */
#define GMD_DETACH(message)                                                                        \
    ((message).base = (ProtobufCMessage){.descriptor = (message).base.descriptor})

/* Replaces a name or a reason. Empty text makes it NULL. Returns 0 or -ENOMEM. */
int gmd_set_label(char **label, const char *text);

/* Generated messages have no const, though packing changes nothing. NULL becomes empty. */
static inline char *gmd_message_text(const char *text)
{
    return (char *)(text ? text : protobuf_c_empty_string);
}

static inline int64_t gmd_plausible_bytes(int64_t bytes)
{
    return bytes < 0 || bytes > GMD_BYTES_MAX ? GMD_NO_FIGURE : bytes;
}

/* Unknown if either is. */
static inline int64_t gmd_add_figures(int64_t a, int64_t b)
{
    int64_t sum;
    return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? GMD_NO_FIGURE : sum;
}

static inline bool gmd_id_is_defined(uint32_t id, size_t n_definitions)
{
    return id >= 1 && id <= n_definitions;
}

/* Of a kernel. Longer than a year is a timestamp gone wrong. */
static inline bool gmd_duration_is_usable(uint64_t duration_ns)
{
    return duration_ns > 0 && duration_ns <= GMD_SECOND * 86400 * 365;
}

static inline uint64_t gmd_add_saturating(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t gmd_elapsed_ns(uint64_t from_ns, uint64_t to_ns)
{
    return to_ns > from_ns ? to_ns - from_ns : 0;
}

#endif
