#include "daemon/core/reload.h"

#include <string.h>
#include <sys/stat.h>

#include "daemon/core/log.h"

static void read_settings(void *context)
{
    struct gmd_reload *reload = context;
    const char *path = gmd_config_path(&reload->source);
    struct stat status;

    /* A pipe that has been read once would now give no settings, and so lift every limit. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        reload->result = GMD_FAIL(&reload->error, -EINVAL, "%s is not a regular file", path);
    else
        reload->result = gmd_config_load_source(&reload->config, &reload->source, &reload->error);
}

static bool refuse(struct gmd_core *core, const char *cause)
{
    gmd_error_set(&core->settings_problem,
                  "the settings were not reloaded, and the old ones hold: %s", cause);
    gmd_log("%s", core->settings_problem.message);
    return false;
}

static bool take(struct gmd_reload *reload, struct gmd_core *core)
{
    char keys[GMD_CONFIG_KEYS_BYTES];

    core->settings_problem = (struct gmd_error){0};
    gmd_config_keep_fixed(&reload->config, &core->config, keys);
    core->config = reload->config;
    if (keys[0]) {
        gmd_error_set(&core->settings_problem, "only a restart can change %s", keys);
        gmd_log("%s", core->settings_problem.message);
    }
    gmd_log("reloaded the settings from %s", gmd_config_path(&reload->source));
    return true;
}

bool gmd_reload_work(struct gmd_reload *reload, struct gmd_core *core)
{
    bool has_changed = false;

    if (gmd_task_finish(&reload->task, &core->turns))
        has_changed = reload->result < 0 ? refuse(core, reload->error.message) : take(reload, core);
    if (reload->is_wanted && !reload->task.is_running) {
        reload->is_wanted = false;
        int r = gmd_task_start(&reload->task, read_settings, reload);
        if (r < 0)
            refuse(core, strerror(-r));
        gmd_turns_hurry(&core->turns);
    }
    return has_changed;
}
