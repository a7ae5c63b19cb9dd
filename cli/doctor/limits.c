/* The check of the daemon's settings and default limits. The contract is in doctor.h. */
#include <glob.h>
#include <stdlib.h>

#include "cli/doctor/doctor.h"
#include "cli/render/label.h"

/* Version 1 has a folder for each hierarchy. */
static bool matches_a_cgroup(const char *pattern)
{
    bool is_found = false;

    for (int version = 2; version > 0 && !is_found; version--) {
        char *whole =
            gmd_sprintf("/sys/fs/cgroup%s%s/cgroup.procs", version == 1 ? "/*" : "", pattern);
        glob_t found = {0};
        is_found = glob(whole, GLOB_NOSORT, NULL, &found) == 0;
        globfree(&found);
        free(whole);
    }
    return is_found;
}

static void check_rule(struct gmd_check check, json_object *rule)
{
    const char *subject = gmd_field_text(rule, "subject", "");
    char *name = gmd_sprintf("'%s = %s' on line %d", gmd_field_text(rule, "key", ""), subject,
                             (int)gmd_field_int(rule, "line"));

    if (gmd_field_true(rule, "matched"))
        gmd_check_pass(check, "%s has applied to a job", name);
    else if (gmd_field_is(rule, "key", "cgroup_limit") && !matches_a_cgroup(subject))
        gmd_check_warn(check,
                       "compare it with a job's /proc/PID/cgroup; 'job_limit = slurm', 'pod' or "
                       "'container' needs no pattern",
                       "%s matches nothing: no cgroup that is here now, and no job since the "
                       "settings were read",
                       name);
    else
        gmd_check_skip(check, "%s has applied to no job since the settings were read", name);
    free(name);
}

void gmd_doctor_check_limits(json_object *findings, const struct gmd_doctor_daemon *daemon)
{
    struct gmd_check check = {findings, "settings"};
    struct gmd_error error = {"there is no daemon to ask"};
    Gmd__Query query = GMD__QUERY__INIT;
    query.topic = GMD__TOPIC__TOPIC_LIMITS;

    bool is_users = daemon->options.socket && !daemon->folder;
    json_object *answer = is_users ? gmd_doctor_ask(daemon, &query, &error) : NULL;
    json_object *rules = gmd_field(answer, "defaults");
    const char *problem = gmd_field_text(answer, "settings_problem", NULL);

    if (!rules)
        gmd_check_skip(check, "%s", answer ? "the daemon is too old to list them" : error.message);
    else if (problem)
        gmd_check_warn(check, "run 'gpumemd --check-config', then reload or restart the daemon",
                       "%s", problem);
    else if (gmd_length(rules) == 0)
        gmd_check_pass(check, "the daemon sets no default limit");
    GMD_EACH (rule, rules)
        check_rule(check, rule);
    json_object_put(answer);
}
