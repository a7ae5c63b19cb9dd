/* Why single GPUs of a reading lack figures. These run on whichever thread has the reading. */
#ifndef GMD_DAEMON_NVML_GPU_ERRORS_H
#define GMD_DAEMON_NVML_GPU_ERRORS_H

#include "proto/capture.pb-c.h"

enum gmd_nvml_action {
    GMD_NVML_OPEN,
    GMD_NVML_READ_MEMORY,
    GMD_NVML_READ_RESERVE, /* The total and the free memory are known. */
    GMD_NVML_LIST_PROCESSES,
};

/*
 * Takes NVML's result of an action. Each GPU keeps its first failure, or else its first lack of a
 * figure. A GPU that is closed to us has neither.
 */
void gmd_gpu_errors_note(Gmd__Reading *reading, const char *(*error_string)(int), unsigned index,
                         const char *uuid, enum gmd_nvml_action action, int result);

/* Call after the others, as another GPU may have taken over its index. */
void gmd_gpu_errors_note_vanished(Gmd__Reading *reading, unsigned index, const char *uuid);

void gmd_gpu_errors_deinit(Gmd__Reading *reading);

/* Logs each error that has come or gone since the reading before, which may be NULL. */
void gmd_gpu_errors_log(const Gmd__Reading *before, const Gmd__Reading *reading);

#endif
