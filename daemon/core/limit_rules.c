#include "daemon/core/limit_rules.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/limit_settings.h"

#define BLANKS " \t"
#define EVERYONE "*"

static const char *key_of(bool is_cgroup)
{
    return is_cgroup ? "cgroup_limit" : "user_limit";
}

static int read_limits(struct gmd_rule *rule, char **cursor, struct gmd_error *error)
{
    const char *key = key_of(rule->is_cgroup);
    bool has_memory = false;
    bool has_sm = false;

    for (const char *word; (word = strtok_r(NULL, BLANKS, cursor));) {
        if (!has_memory && strncasecmp(word, "memory=", strlen("memory=")) == 0) {
            has_memory = true;
            if (gmd_parse_memory_limit(&rule->limit.memory_bytes, word + strlen("memory=")) < 0)
                return GMD_FAIL(error, -EINVAL, "%s: \"%s\" is not " GMD_MEMORY_LIMIT_EXPECTED, key,
                                word);
        } else if (!has_sm && strncasecmp(word, "sm=", strlen("sm=")) == 0) {
            has_sm = true;
            if (gmd_parse_sm_limit(&rule->limit.sm_percent, word + strlen("sm=")) < 0)
                return GMD_FAIL(error, -EINVAL, "%s: \"%s\" is not " GMD_SM_LIMIT_EXPECTED, key,
                                word);
        } else {
            return GMD_FAIL(
                error, -EINVAL,
                "%s: expected memory=SIZE or sm=PERCENT, once each and with no spaces, not \"%s\"",
                key, word);
        }
    }
    if (!has_memory && !has_sm)
        return GMD_FAIL(error, -EINVAL, "%s: memory=SIZE or sm=PERCENT must follow \"%s\"", key,
                        rule->subject);
    return 0;
}

int gmd_rules_add(struct gmd_rules *rules, bool is_cgroup, char *text, unsigned line,
                  struct gmd_error *error)
{
    struct gmd_rule rule = {.is_cgroup = is_cgroup, .line = line};
    const char *key = key_of(is_cgroup);
    char *cursor;

    const char *subject = strtok_r(text, BLANKS, &cursor);
    if (!subject || (is_cgroup ? subject[0] != '/' : strchr(subject, '=') != NULL))
        return GMD_FAIL(error, -EINVAL, "%s: it must start with %s", key,
                        is_cgroup ? "a path such as /system.slice/job_*" : "a user, or *");
    size_t length = strlen(subject);
    if (length >= sizeof(rule.subject))
        return GMD_FAIL(error, -EINVAL, "%s: the name is too long", key);
    while (is_cgroup && length > 1 && subject[length - 1] == '/')
        length--;
    memcpy(rule.subject, subject, length);

    for (const struct gmd_rule *old = rules->items; old < rules->items + rules->n_items; old++)
        if (old->is_cgroup == is_cgroup && strcmp(old->subject, rule.subject) == 0)
            return GMD_FAIL(error, -EINVAL, "%s: %s was already set on line %u", key, subject,
                            old->line);
    if (rules->n_items == GMD_RULES_MAX)
        return GMD_FAIL(error, -EINVAL, "%s: there may be at most %u limits", key, GMD_RULES_MAX);

    int r = read_limits(&rule, &cursor, error);
    if (r < 0)
        return r;
    rules->items[rules->n_items++] = rule;
    rules->has_cgroups |= is_cgroup;
    return 0;
}

int gmd_rules_find_users(struct gmd_rules *rules, const char *path, struct gmd_error *error)
{
    for (struct gmd_rule *rule = rules->items; rule < rules->items + rules->n_items; rule++) {
        if (rule->is_cgroup || strcmp(rule->subject, EVERYONE) == 0)
            continue;

        unsigned long long uid = strtoull(rule->subject, NULL, 10);
        if (rule->subject[strspn(rule->subject, "0123456789")] || uid >= UINT32_MAX) {
            const struct passwd *user = getpwnam(rule->subject);
            if (!user)
                return GMD_FAIL(error, -EINVAL, "%s:%u: user_limit: there is no user \"%s\"", path,
                                rule->line, rule->subject);
            uid = user->pw_uid;
        }
        rule->uid = (uint32_t)uid;
    }
    return 0;
}

void gmd_rules_print(const struct gmd_rules *rules, FILE *out)
{
    for (const struct gmd_rule *rule = rules->items; rule < rules->items + rules->n_items; rule++)
        fprintf(out, "%s = %s memory=%" PRIu64 " sm=%u\n", key_of(rule->is_cgroup), rule->subject,
                rule->limit.memory_bytes, rule->limit.sm_percent);
}

struct gmd_limit gmd_rules_for_user(const struct gmd_rules *rules, uint32_t uid)
{
    struct gmd_limit limit = {0};

    for (const struct gmd_rule *rule = rules->items; rule < rules->items + rules->n_items; rule++) {
        if (rule->is_cgroup)
            continue;
        if (strcmp(rule->subject, EVERYONE) == 0)
            limit = rule->limit;
        else if (rule->uid == uid)
            return rule->limit;
    }
    return limit;
}

/* Cuts the path down to the ancestor that matches, if one does. */
static bool matches(const char *pattern, char *path)
{
    if (strcmp(pattern, "/") == 0) {
        path[1] = '\0';
        return true;
    }
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        if (path[1] && fnmatch(pattern, path, FNM_PATHNAME) == 0)
            return true;
        *end = kept;
    }
    return false;
}

const struct gmd_rule *gmd_rules_for_cgroups(const struct gmd_rules *rules, char *text,
                                             const char **out_path)
{
    const char *end = text + strlen(text);
    for (char *newline = text; (newline = strchr(newline, '\n'));)
        *newline++ = '\0';

    for (const struct gmd_rule *rule = rules->items; rule < rules->items + rules->n_items; rule++) {
        for (char *line = text; rule->is_cgroup && line < end; line += strlen(line) + 1) {
            char *colon = strstr(line, ":/");
            if (colon && matches(rule->subject, colon + 1)) {
                *out_path = colon + 1;
                return rule;
            }
        }
    }
    return NULL;
}
