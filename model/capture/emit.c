/* The events of a dump on their way out. */
#include "model/capture/capture.h"

int gmd_dump_emit(const struct gmd_dump *dump, Gmd__Event *event)
{
    event->time_ns = dump->now_ns;
    event->process = dump->proc->key;
    event->n_job_processes = gmd_model_job_size(dump->proc->model, dump->proc->key);
    return dump->emit(dump->context, event);
}

int gmd_dump_report(const struct gmd_dump *dump, Gmd__Report *report)
{
    Gmd__Event event = GMD__EVENT__INIT;

    event.body_case = GMD__EVENT__BODY_REPORT;
    event.report = report;
    return gmd_dump_emit(dump, &event);
}
