/* Streams capture files to the clients that asked for them. Loop thread only. */
#ifndef GMD_DAEMON_RECORDING_RECORDING_H
#define GMD_DAEMON_RECORDING_RECORDING_H

#include "daemon/client/client.h"
#include "daemon/nvml/nvml.h"

/* Fill in the services, which are borrowed, and zero the rest. */
struct gmd_recordings {
    struct gmd_core *core;
    const struct gmd_processes *processes;
    const struct gmd_readings *readings;

    LIST_HEAD(, gmd_recording) all;
};

struct gmd_recording {
    struct gmd_recordings *recordings; /* Borrowed, as is client. */
    struct gmd_client *client;
    LIST_ENTRY(gmd_recording) link;
    const Gmd__Selector *selector; /* Borrowed. */
    struct gmd_map members;        /* The keys of the processes in the capture. */
    struct gmd_buffer pending;     /* Bytes of the file that are in no Chunk yet. */
    struct gmd_error history_warning;
    int failure; /* Not 0: nothing more is added, and error says why. */
    struct gmd_error error;
};

/*
 * Writes the head of the capture. From now on it takes in the node's events, and the processes that
 * the selector comes to match. The loaded ones, from the history, come first. With is_all_past it
 * goes by their clock; else it leaves out those of another boot. Returns NULL if memory ran out.
 */
struct gmd_recording *gmd_recording_new(struct gmd_recordings *recordings,
                                        struct gmd_client *client, const Gmd__Selector *selector,
                                        const struct gmd_loaded_procs *loaded, bool is_all_past);

/* Writes what is known of the process, and from now on its events, unless it is in already. */
void gmd_recording_take_in(struct gmd_recording *recording, uint32_t key);

/* Sends what has gathered. */
void gmd_recording_flush(struct gmd_recording *recording);

bool gmd_recording_has_running_member(const struct gmd_recording *recording);

/* Ends the capture early, unless it has failed already. */
void gmd_recording_fail(struct gmd_recording *recording, int code, const char *message);

/* Sends the peaks of a job or run that was recorded, the Trailer, and after a failure a Refusal.
 * Free the recording next. */
void gmd_recording_finish(struct gmd_recording *recording);

void gmd_recording_free(struct gmd_recording *recording);

/* Gives an event that the model has just taken to the recordings that it concerns. */
void gmd_recordings_offer(struct gmd_recordings *recordings, Gmd__Event *event);

#endif
