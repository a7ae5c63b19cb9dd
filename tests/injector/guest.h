/* What the V1 and V2 halves of the guest profiler share. */
#ifndef GMD_TEST_GUEST_H
#define GMD_TEST_GUEST_H

#include <cupti.h>
#include <stdbool.h>

struct command {
    const char *name;
    long (*run)(void);
};

extern const struct command v2_commands[]; /* It ends with an empty one. */

extern CUpti_SubscriberHandle subscriber;
extern bool has_own_clock;

uint64_t read_clock(void);
bool is_recent(uint64_t time_ns);
void on_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details);
void on_request(uint8_t **buffer, size_t *size_bytes, size_t *max_records);

/* Counts a kernel whose times are on the clock that this profiler asked for. */
void count_record(const CUpti_Activity *record);
void on_allocation(void);
void count_kernel(void);

#endif
