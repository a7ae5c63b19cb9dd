/*
 * Who has CUPTI's activity API, whose kinds, buffers and clock are global. A guest takes it with
 * its first call, and our kernel records pause until it has switched everything off and collected
 * its buffers.
 */
#ifndef GMD_INJECTOR_CUPTI_ACTIVITY_H
#define GMD_INJECTOR_CUPTI_ACTIVITY_H

#include <stdbool.h>

#include "cuda/cupti.h"

/* First of all. allow_v1 is asked, under the share's lock, before our records resume. */
void gmd_activity_prepare(bool (*allow_v1)(void));

/* A profiler may have the API already. It keeps it until it registers its buffers through us. */
void gmd_activity_expect_guest(void);

/* Once, after gmd_cupti_start. */
void gmd_activity_init(bool is_wanted);

/* These three are the prober's. They do nothing before that, and may hang in CUPTI after. */
void gmd_activity_steer(bool is_wanted);
void gmd_activity_flush(void);
void gmd_activity_finish(void);

/*
 * Kernel records add code to the kernels, which hardware counters would count. So they are held
 * back, from before gmd_activity_init until the prober's first turn after the release.
 */
void gmd_activity_hold(void);
void gmd_activity_release(void);
/* At a launch's entry. True if it will leave no record, and is the caller's to count. */
bool gmd_activity_claim_launch(uint32_t correlation_id);

/* These two take no lock. */
bool gmd_activity_is_on(void);
bool gmd_activity_guest_records(CUpti_ActivityKind kind);

/* A guest has switched a kind on or off, with that result, which is returned. Takes no lock. */
CUptiResult gmd_activity_note_switch(CUptiResult result, CUpti_ActivityKind kind, bool is_enabled);

/* The rest need the share's lock. This one pauses our records for a guest. */
void gmd_activity_yield(void);
/* The guest has registered these. */
void gmd_activity_note_buffers(CUpti_BuffersCallbackRequestFunc on_request,
                               CUpti_BuffersCallbackCompleteFunc on_complete);
void gmd_activity_note_clock(CUpti_TimestampCallbackFunc clock);
/* The guest has finalised CUPTI, as it believes. */
void gmd_activity_end_guest_records(bool is_v2);
/* The guest has really finalised CUPTI. */
void gmd_activity_forget_guest(void);
/* The last V2 guest has unsubscribed, which switched its kinds off. */
void gmd_activity_forget_guest_kinds(void);

#endif
