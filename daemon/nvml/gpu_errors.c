#include "daemon/nvml/gpu_errors.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/nvml_abi.h"
#include "daemon/core/log.h"

/* One block, so that freeing the message frees its texts. */
struct entry {
    Gmd__GpuError message;
    char uuid[GMD_NVML_UUID_BYTES];
    struct gmd_error text;
};

static Gmd__GpuError *find(const Gmd__Reading *reading, unsigned index)
{
    for (size_t i = 0; reading && i < reading->n_gpu_errors; i++)
        if (reading->gpu_errors[i]->index == index)
            return reading->gpu_errors[i];
    return NULL;
}

/* Returns NULL if memory ran out. */
static struct entry *add(Gmd__Reading *reading, unsigned index)
{
    Gmd__GpuError **errors =
        reallocarray(reading->gpu_errors, reading->n_gpu_errors + 1, sizeof(Gmd__GpuError *));
    if (!errors)
        return NULL;
    reading->gpu_errors = errors;

    struct entry *entry = malloc(sizeof(*entry));
    if (!entry)
        return NULL;
    gmd__gpu_error__init(&entry->message);
    entry->message.index = index;
    entry->message.uuid = entry->uuid;
    entry->message.message = entry->text.message;
    errors[reading->n_gpu_errors++] = &entry->message;
    return entry;
}

void gmd_gpu_errors_note(Gmd__Reading *reading, const char *(*error_string)(int), unsigned index,
                         const char *uuid, enum gmd_nvml_action action, int result)
{
    static const char *const actions[] = {
        [GMD_NVML_OPEN] = "open",
        [GMD_NVML_READ_MEMORY] = "read the memory of",
        [GMD_NVML_READ_RESERVE] = "tell used from reserved memory on",
        [GMD_NVML_LIST_PROCESSES] = "list the processes on",
    };
    /* A control group hides GPUs so, and a split GPU's own figures are for the privileged. */
    if (result == GMD_NVML_SUCCESS || result == GMD_NVML_ERROR_NO_PERMISSION)
        return;

    bool is_failure = action != GMD_NVML_READ_RESERVE && result != GMD_NVML_ERROR_NOT_SUPPORTED &&
                      result != GMD_NVML_ERROR_FUNCTION_NOT_FOUND;
    Gmd__GpuError *earlier = find(reading, index);
    if (earlier && (earlier->is_failure || !is_failure))
        return;
    struct entry *entry = earlier ? (struct entry *)earlier : add(reading, index);
    if (!entry)
        return;

    entry->message.is_failure = is_failure;
    snprintf(entry->uuid, sizeof(entry->uuid), "%s", uuid);
    gmd_error_set(&entry->text, "NVML cannot %s GPU %u%s%s%s: %s", actions[action], index,
                  *uuid ? " (" : "", uuid, *uuid ? ")" : "", error_string(result));
}

void gmd_gpu_errors_note_vanished(Gmd__Reading *reading, unsigned index, const char *uuid)
{
    struct entry *entry = add(reading, index);
    if (!entry)
        return;

    entry->message.is_failure = true;
    snprintf(entry->uuid, sizeof(entry->uuid), "%s", uuid);
    gmd_error_set(&entry->text, "NVML no longer lists GPU %u (%s)", index, uuid);
}

void gmd_gpu_errors_deinit(Gmd__Reading *reading)
{
    for (size_t i = 0; i < reading->n_gpu_errors; i++)
        free(reading->gpu_errors[i]);
    free(reading->gpu_errors);
}

static bool has_message(const Gmd__Reading *reading, const char *message)
{
    for (size_t i = 0; reading && i < reading->n_gpu_errors; i++)
        if (strcmp(reading->gpu_errors[i]->message, message) == 0)
            return true;
    return false;
}

void gmd_gpu_errors_log(const Gmd__Reading *before, const Gmd__Reading *reading)
{
    for (size_t i = 0; i < reading->n_gpu_errors; i++)
        if (!has_message(before, reading->gpu_errors[i]->message))
            gmd_log("%s", reading->gpu_errors[i]->message);
    for (size_t i = 0; before && !*reading->error && i < before->n_gpu_errors; i++)
        if (!find(reading, before->gpu_errors[i]->index))
            gmd_log("NVML reports no error for GPU %u any more", before->gpu_errors[i]->index);
}
