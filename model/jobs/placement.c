#include "model/jobs/placement.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "model/dump.h"

#define CGROUP_BYTES 1024U

#define LABELS(ROW) ROW(unit) ROW(slurm_job) ROW(slurm_step) ROW(container) ROW(pod)

int gmd_placement_set(struct gmd_placement *place, const Gmd__Placement *message)
{
    char cgroup[CGROUP_BYTES];

    gmd_placement_deinit(place);
    if (gmd_text_copy(cgroup, sizeof(cgroup), message->cgroup) > 0) {
        place->cgroup = strdup(cgroup);
        if (!place->cgroup)
            return -ENOMEM;
    }

    int r = 0;
#define SET(field) r = r < 0 ? r : gmd_proc_set_label(&place->field, message->field);
    LABELS(SET)
    SET(scope)
    return r;
}

Gmd__Placement gmd_placement_message(const struct gmd_placement *place)
{
    Gmd__Placement message = GMD__PLACEMENT__INIT;

#define LEND(field) message.field = gmd_dump_text(place->field);
    LEND(cgroup)
    LABELS(LEND)
    LEND(scope)
    return message;
}

void gmd_placement_deinit(struct gmd_placement *place)
{
#define FREE(field) free(place->field);
    FREE(cgroup)
    LABELS(FREE)
    FREE(scope)
    *place = (struct gmd_placement){0};
}

void gmd_write_placement(struct gmd_writer *writer, const struct gmd_placement *place)
{
#define WRITE(field) gmd_writer_text(writer, #field, place->field);
    WRITE(cgroup)
    LABELS(WRITE)
}

void gmd_write_self_reported(struct gmd_writer *writer, const uint32_t *rank, const char *pod_name,
                             const char *pod_namespace)
{
    if (!rank && !pod_name && !pod_namespace) {
        gmd_writer_null(writer, "self_reported");
        return;
    }
    gmd_writer_open(writer, "self_reported", '{');
    gmd_writer_known(writer, "rank", rank != NULL, rank ? *rank : 0);
    gmd_writer_text(writer, "pod_name", pod_name);
    gmd_writer_text(writer, "pod_namespace", pod_namespace);
    gmd_writer_close(writer, '}');
}
