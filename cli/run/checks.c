#include "cli/run/checks.h"

#include "cli/render/leak_verdict.h"
#include "cli/render/process.h"
#include "common/common.h"

/* From best to worst. */
enum result {
    PASSED,
    UNKNOWN,
    FAILED,
};

struct verdict {
    enum result result;
    struct gmd_error reason; /* Of the first finding that was this bad. */
};

typedef void judge_fn(struct verdict *verdict, json_object *process,
                      const struct gmd_options *options);

static bool worsen(struct verdict *verdict, enum result result)
{
    if (result <= verdict->result)
        return false;
    verdict->result = result;
    return true;
}

static void judge_peak(struct verdict *verdict, json_object *process,
                       const struct gmd_options *options)
{
    int64_t limit_bytes = (int64_t)options->fail_above_bytes;
    bool is_footprint = options->checked_space == GMD__SPACE__SPACE_FOOTPRINT;

    GMD_EACH (gpu, gmd_field(process, "gpus")) {
        int64_t peak_bytes =
            gmd_field_int(gpu, is_footprint ? "peak_footprint_bytes" : "peak_allocated_bytes");
        if (is_footprint && !gmd_field_true(gpu, "footprint_exact") && worsen(verdict, UNKNOWN))
            gmd_error_set(&verdict->reason, "the footprint of %s is inexact: %s",
                          gmd_process_title(process).text,
                          gmd_field_text(gpu, "footprint_inexact_reason", "-"));
        if (peak_bytes == GMD_UNKNOWN && worsen(verdict, UNKNOWN))
            gmd_error_set(&verdict->reason, "the peak of %s is unknown",
                          gmd_process_title(process).text);
        if (peak_bytes > limit_bytes && worsen(verdict, FAILED))
            gmd_error_set(&verdict->reason, "%s%s peaked at %s on GPU %s, %s above the limit of %s",
                          is_footprint ? "the footprint of " : "", gmd_process_title(process).text,
                          gmd_label_size(peak_bytes).text, gmd_process_gpu(gpu).text,
                          gmd_label_size(peak_bytes - limit_bytes).text,
                          gmd_label_size(limit_bytes).text);
    }
}

static json_object *find_gpu(json_object *owner, const char *uuid)
{
    GMD_EACH (gpu, gmd_field(owner, "gpus"))
        if (gmd_field_is(gpu, "uuid", uuid))
            return gpu;
    return NULL;
}

/* The sum of the footprints on that GPU of the processes that were alive at that time. */
static int64_t most_at(json_object *processes, const char *uuid, double time)
{
    int64_t bytes = 0;

    GMD_EACH (process, processes)
        if (!(gmd_field_real(process, "start_time") > time) &&
            !(gmd_field_real(process, "end_time") < time))
            bytes = gmd_add(
                bytes, GMD_MAX(gmd_field_int(find_gpu(process, uuid), "peak_footprint_bytes"), 0));
    return bytes;
}

/* Processes that share a GPU have to fit on it together. */
static void judge_sharing(struct verdict *verdict, json_object *summary, json_object *process,
                          int64_t limit_bytes)
{
    GMD_EACH (gpu, gmd_field(process, "gpus")) {
        const char *uuid = gmd_field_text(gpu, "uuid", "");
        json_object *shared = find_gpu(gmd_field(summary, "job"), uuid);
        bool is_exact = gmd_field_true(shared, "footprint_exact");
        int64_t bytes = is_exact ? gmd_field_int(shared, "peak_footprint_bytes")
                                 : most_at(gmd_field(summary, "processes"), uuid,
                                           gmd_field_real(process, "start_time"));
        if (bytes > limit_bytes && worsen(verdict, is_exact ? FAILED : UNKNOWN))
            gmd_error_set(&verdict->reason,
                          "the footprint of the processes on GPU %s together %s %s, %s above the "
                          "limit of %s",
                          gmd_process_gpu(gpu).text, is_exact ? "peaked at" : "may have reached",
                          gmd_label_size(bytes).text, gmd_label_size(bytes - limit_bytes).text,
                          gmd_label_size(limit_bytes).text);
    }
}

static void judge_leaks(struct verdict *verdict, json_object *process,
                        const struct gmd_options *options)
{
    (void)options;
    json_object *leaks = gmd_field(process, "leaks");
    struct gmd_label title = gmd_process_title(process);
    enum gmd_leak_result result = gmd_leak_result(leaks);

    if (result == GMD_LEAK_GROWING && worsen(verdict, FAILED))
        gmd_error_set(&verdict->reason, "the memory of %s kept growing, to %s", title.text,
                      gmd_label_size_of(gmd_item(gmd_field(leaks, "groups"), 0), "bytes").text);
    if (result == GMD_LEAK_UNFREED && worsen(verdict, FAILED))
        gmd_error_set(&verdict->reason, "%s never freed %s", title.text,
                      gmd_label_size_of(leaks, "bytes").text);
    if (result != GMD_LEAK_UNKNOWN || !worsen(verdict, UNKNOWN))
        return;
    if (gmd_field_int(leaks, "unseen_bytes") > 0)
        gmd_error_set(&verdict->reason, "%s held %s in a cache whose contents cannot be seen",
                      title.text, gmd_label_size_of(leaks, "unseen_bytes").text);
    else
        gmd_error_set(&verdict->reason, "what %s would have freed is unknown", title.text);
}

static void judge_evidence(struct verdict *verdict, json_object *process)
{
    struct gmd_label title = gmd_process_title(process);

    if (!gmd_field_true(process, "traced") && worsen(verdict, UNKNOWN))
        gmd_error_set(&verdict->reason, "%s was not traced: %s", title.text,
                      gmd_field_text(process, "untraced_reason", "-"));
    if (!gmd_field_true(process, "complete") && worsen(verdict, UNKNOWN))
        gmd_error_set(&verdict->reason, "the figures of %s are incomplete: %s", title.text,
                      gmd_field_text(process, "incomplete_reason", "-"));
    if (gmd_field_is(process, "state", "running") && worsen(verdict, UNKNOWN))
        gmd_error_set(&verdict->reason, "%s is still running", title.text);
}

static bool add_check(json_object *summary, const char *name, judge_fn *judge,
                      const struct gmd_options *options)
{
    static const char *const results[] = {"passed", "unknown", "failed"};
    json_object *processes = gmd_field(summary, "processes");
    struct verdict verdict = {.result = PASSED};
    size_t n_judged = 0;

    if (!gmd_field_true(summary, "complete") && worsen(&verdict, UNKNOWN))
        gmd_error_set(&verdict.reason, "%s", gmd_field_text(summary, "incomplete_reason", "-"));
    GMD_EACH (process, processes) {
        if (gmd_field_true(process, "never_used_gpu") && !gmd_field_true(process, "complete"))
            continue;
        n_judged++;
        judge_evidence(&verdict, process);
        judge(&verdict, process, options);
    }
    if (n_judged == 0 && worsen(&verdict, UNKNOWN))
        gmd_error_set(&verdict.reason, "no process used CUDA, so nothing was measured");
    if (judge == judge_peak && options->checked_space == GMD__SPACE__SPACE_FOOTPRINT)
        GMD_EACH (process, processes)
            judge_sharing(&verdict, summary, process, (int64_t)options->fail_above_bytes);

    json_object *check = gmd_object_new();
    gmd_set_text(check, "name", name);
    gmd_set_text(check, "result", results[verdict.result]);
    gmd_set_text(check, "reason", verdict.result == PASSED ? NULL : verdict.reason.message);
    gmd_append(gmd_field(summary, "checks"), check);
    return verdict.result == PASSED;
}

bool gmd_checks_judge(json_object *summary, const struct gmd_options *options)
{
    bool all_passed = true;
    gmd_set(summary, "checks", gmd_list_new());
    if (GMD_GIVEN(options, FAIL_ABOVE))
        all_passed &= add_check(summary, "peak", judge_peak, options);
    if (GMD_GIVEN(options, ERROR_EXITCODE))
        all_passed &= add_check(summary, "leak", judge_leaks, options);
    return all_passed;
}
