/*
 * The buffers that CUPTI fills with activity records. It always calls us, and we serve either
 * ourselves or the guest; a full buffer goes back to whoever gave it. Any thread.
 */
#ifndef GMD_INJECTOR_CUPTI_ACTIVITY_BUFFERS_H
#define GMD_INJECTOR_CUPTI_ACTIVITY_BUFFERS_H

#include <stdbool.h>

#include "cuda/cupti.h"

CUptiResult gmd_activity_buffers_register(void);

void gmd_activity_buffers_set_guest(CUpti_BuffersCallbackRequestFunc on_request,
                                    CUpti_BuffersCallbackCompleteFunc on_complete);
void gmd_activity_buffers_serve_guest(bool serves_guest);
bool gmd_activity_buffers_guest_has_any(void);
void gmd_activity_buffers_forget_guest(void);

/* True if CUPTI may hold records of ours, and a flush would not disturb a guest. */
bool gmd_activity_buffers_need_flush(bool is_recording);

/* The last flush is done, so a request for another buffer means records that nobody collects. */
void gmd_activity_buffers_close(void);

/* Adds the records that CUPTI has dropped to the totals. */
void gmd_activity_buffers_count_dropped(void);

#endif
