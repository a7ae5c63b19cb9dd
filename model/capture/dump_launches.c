/* Gives back the launches that the injector's hooks have counted. */
#include <errno.h>
#include <stdlib.h>

#include "model/capture/capture.h"

static int dump_rows(const struct gmd_dump *dump, struct gmd_launch_columns *columns)
{
    Gmd__LaunchTotals batch = gmd_launch_columns_take(columns);
    Gmd__Report report = GMD__REPORT__INIT;

    report.body_case = GMD__REPORT__BODY_LAUNCHES;
    report.launches = &batch;
    return gmd_dump_report(dump, &report);
}

int gmd_dump_launches(const struct gmd_dump *dump)
{
    const struct gmd_proc *proc = dump->proc;
    struct gmd_launch_columns *columns = calloc(1, sizeof(*columns));
    int r = columns ? 0 : -ENOMEM;

    for (size_t i = 0; r == 0 && i < proc->defined.works.n; i++) {
        const struct gmd_proc_work *work = &proc->defined.works.items[i];
        if (work->launches.count > 0)
            gmd_launch_columns_add(columns, work->totals.work, &work->launches);
        if (columns->n_rows == GMD_LAUNCH_ROWS_MAX)
            r = dump_rows(dump, columns);
    }
    if (r == 0 && columns->n_rows > 0)
        r = dump_rows(dump, columns);
    free(columns);
    return r;
}
