#include "cli/cupti_notice.h"

#include "cli/run/counters.h"
#include "cli/run/environment.h"
#include "cli/run/limits.h"
#include "cli/source/source.h"
#include "common/text.h"

void gmd_cupti_notice_say(void)
{
    gmd_say("note: this starts CUPTI until the process ends: CUDA graphs replay 25%% slower or "
            "more while it records and about 6%% after, and cuda-checkpoint fails");
}

bool gmd_job_starts_cupti(const struct gmd_options *options)
{
    const char *kernels = options->kernels ? options->kernels : gmd_inherited_kernel_mode();

    return (kernels && gmd_text_switch(kernels) == 1) || gmd_counters_wanted(options) ||
           gmd_limits_have_compute(options);
}

static bool could_start_cupti(json_object *process)
{
    return gmd_field(process, "has_cupti") && !gmd_field_true(process, "has_cupti") &&
           !gmd_field(process, "cupti_problem");
}

json_object *gmd_processes_without_cupti(const struct gmd_options *options,
                                         const Gmd__Selector *selector)
{
    struct gmd_answer_source *source = NULL;
    struct gmd_error ignored; /* The command's own question follows, and reports. */
    json_object *answer = NULL;
    json_object *found = gmd_list_new();
    Gmd__Query query = GMD__QUERY__INIT;

    query.topic = GMD__TOPIC__TOPIC_PS;
    query.selector = (Gmd__Selector *)selector;
    if (gmd_answer_source_new(&source, options, &ignored) == 0)
        gmd_ask(source, &query, &answer, &ignored);
    gmd_answer_source_free(source);

    GMD_EACH (process, gmd_field(answer, "processes"))
        if (could_start_cupti(process))
            gmd_append(found, json_object_get(process));
    json_object_put(answer);
    return found;
}
