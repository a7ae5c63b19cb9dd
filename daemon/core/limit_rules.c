#include "daemon/core/limit_rules.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define EVERYONE "*"

static const struct {
    const char *key;
    const char *subject;
} kinds[GMD_N_RULE_KINDS] = {
    [GMD_RULE_USER] = {"user_limit", "a user, or *"},
    [GMD_RULE_JOB] = {"job_limit", "slurm, pod or container"},
    [GMD_RULE_CGROUP] = {"cgroup_limit", "a path such as /user.slice/user-*.slice"},
};

const char *gmd_rule_key(enum gmd_rule_kind kind)
{
    return kinds[kind].key;
}

static bool is_subject(enum gmd_rule_kind kind, const char *word)
{
    if (kind == GMD_RULE_JOB)
        return strcmp(word, "slurm") == 0 || strcmp(word, "pod") == 0 ||
               strcmp(word, "container") == 0;
    return kind == GMD_RULE_CGROUP ? word[0] == '/' : !strchr(word, '=');
}

static int read_limits(struct gmd_rule *rule, char **cursor, struct gmd_error *error)
{
    const char *key = gmd_rule_key(rule->kind);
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
    if (gmd_memory_limit_is_tiny(rule->limit.memory_bytes))
        return GMD_FAIL(error, -EINVAL, "%s: the memory limit " GMD_TINY_LIMIT_PROBLEM, key);
    if (!has_memory && !has_sm)
        return GMD_FAIL(error, -EINVAL, "%s: memory=SIZE or sm=PERCENT must follow \"%s\"", key,
                        rule->subject);
    return 0;
}

int gmd_rules_add(struct gmd_rules *rules, enum gmd_rule_kind kind, char *text, unsigned line,
                  struct gmd_error *error)
{
    struct gmd_rule rule = {.kind = kind, .line = line};
    const char *key = gmd_rule_key(kind);
    bool is_cgroup = kind == GMD_RULE_CGROUP;
    char *cursor;

    const char *subject = strtok_r(text, BLANKS, &cursor);
    if (!subject || !is_subject(kind, subject))
        return GMD_FAIL(error, -EINVAL, "%s: it must start with %s", key, kinds[kind].subject);
    size_t length = strlen(subject);
    if (length >= sizeof(rule.subject))
        return GMD_FAIL(error, -EINVAL, "%s: the name is too long", key);
    while (is_cgroup && length > 1 && subject[length - 1] == '/')
        length--;
    memcpy(rule.subject, subject, length);

    for (const struct gmd_rule *old = rules->items; old < rules->items + rules->n_items; old++)
        if (old->kind == kind && strcmp(old->subject, rule.subject) == 0)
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
        if (rule->kind != GMD_RULE_USER || strcmp(rule->subject, EVERYONE) == 0)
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

        const struct gmd_rule *first = gmd_rules_for_user(rules, rule->uid);
        if (first < rule)
            return GMD_FAIL(error, -EINVAL,
                            "%s:%u: user_limit: %s was already set on line %u, as %s", path,
                            rule->line, rule->subject, first->line, first->subject);
    }
    return 0;
}

void gmd_rules_print(const struct gmd_rules *rules, FILE *out)
{
    for (const struct gmd_rule *rule = rules->items; rule < rules->items + rules->n_items; rule++)
        fprintf(out, "%s = %s memory=%" PRIu64 " sm=%u\n", gmd_rule_key(rule->kind), rule->subject,
                rule->limit.memory_bytes, rule->limit.sm_percent);
}

const struct gmd_rule *gmd_rules_for_user(const struct gmd_rules *rules, uint32_t uid)
{
    const struct gmd_rule *everyones = NULL;

    for (const struct gmd_rule *rule = rules->items; rule < rules->items + rules->n_items; rule++) {
        if (rule->kind != GMD_RULE_USER)
            continue;
        if (strcmp(rule->subject, EVERYONE) == 0)
            everyones = rule;
        else if (rule->uid == uid)
            return rule;
    }
    return everyones;
}

const struct gmd_rule *gmd_rules_for_job(const struct gmd_rules *rules, const char *kind)
{
    for (const struct gmd_rule *rule = rules->items; rule < rules->items + rules->n_items; rule++)
        if (rule->kind == GMD_RULE_JOB && strcmp(rule->subject, kind) == 0)
            return rule;
    return NULL;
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
        for (char *line = text; rule->kind == GMD_RULE_CGROUP && line < end;
             line += strlen(line) + 1) {
            char *colon = strstr(line, ":/");
            if (colon && matches(rule->subject, colon + 1)) {
                *out_path = colon + 1;
                return rule;
            }
        }
    }
    return NULL;
}
