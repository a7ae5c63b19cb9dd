#include "cli/analysis/suppressions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/lines.h"
#include "common/map.h"

#define BLANKS " \t"

enum target {
    TARGET_FUNCTION = 1,
    TARGET_FILE = 2,
    TARGET_LIBRARY = 4,
};

struct gmd_suppression {
    char *text; /* "kind:pattern" */
    const char *pattern;
    unsigned targets;
    bool is_substring;
};

/* Each keeps handles and workspaces for as long as the process lives, and frameworks let it. */
static const char *const default_libraries[] = {
    "cuBLAS*", "cuDNN", "NCCL", "cuFFT", "cuSPARSE*", "cuSOLVER", "cuRAND",
};

/* Only * and ? are special: C++ names are full of brackets, which fnmatch would read as sets. */
static bool matches(const char *pattern, const char *text, bool is_substring)
{
    const char *after_star = is_substring ? pattern : NULL;
    const char *retry = text;

    while (*text && (*pattern || !is_substring)) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == '?' || *pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static bool rule_matches(const struct gmd_suppression *rule, const char *text)
{
    return *text && matches(rule->pattern, text, rule->is_substring);
}

/* A pattern may leave out any number of a path's leading folders. */
static bool matches_path(const struct gmd_suppression *rule, const char *path)
{
    while (!rule_matches(rule, path)) {
        path = strchr(path, '/');
        if (!path++)
            return false;
    }
    return true;
}

static bool matches_function(const struct gmd_suppression *rule, const char *function)
{
    char *bare = gmd_must(strndup(function, strcspn(function, "(")));
    bool is_match = rule_matches(rule, function) || rule_matches(rule, bare);
    free(bare);
    return is_match;
}

static bool matches_file(const struct gmd_suppression *rule, json_object *frame)
{
    const char *file = gmd_field_text(frame, "file", NULL);
    if (!file)
        return false;
    char *place = gmd_sprintf("%s:%lld", file, (long long)gmd_field_int(frame, "line"));
    bool is_match = matches_path(rule, file) || matches_path(rule, place);
    free(place);
    return is_match;
}

static bool matches_frame(const struct gmd_suppression *rule, json_object *frame)
{
    return ((rule->targets & TARGET_FUNCTION) &&
            matches_function(rule, gmd_field_text(frame, "function", ""))) ||
           ((rule->targets & TARGET_FILE) && matches_file(rule, frame)) ||
           ((rule->targets & TARGET_LIBRARY) &&
            matches_path(rule, gmd_field_text(frame, "library", "")));
}

/* Groups share their frames, so known keeps each frame's result, plus 1, by its address. */
static size_t first_rule_of_frame(const struct gmd_suppressions *suppressions,
                                  struct gmd_map *known, json_object *frame)
{
    size_t *number = gmd_must(gmd_map_put(known, (uintptr_t)frame));

    if (*number == 0) {
        size_t i = 0;
        while (i < suppressions->n_rules && !matches_frame(&suppressions->rules[i], frame))
            i++;
        *number = i + 1;
    }
    return *number - 1;
}

/* Returns n_rules if none matches. */
static size_t first_rule(const struct gmd_suppressions *suppressions, struct gmd_map *known,
                         json_object *group)
{
    const char *library = gmd_field_text(group, "library", "");
    size_t first = 0;

    while (first < suppressions->n_rules &&
           !((suppressions->rules[first].targets & TARGET_LIBRARY) &&
             rule_matches(&suppressions->rules[first], library)))
        first++;
    GMD_EACH (frame, first > 0 ? gmd_field(group, "frames") : NULL) {
        size_t index = first_rule_of_frame(suppressions, known, frame);
        first = GMD_MIN(first, index);
    }
    return first;
}

static bool matches_defaults(json_object *group)
{
    const char *library = gmd_field_text(group, "library", "");

    for (size_t i = 0; i < GMD_COUNT(default_libraries); i++)
        if (matches(default_libraries[i], library, false))
            return true;
    GMD_EACH_FRAMEWORK (framework)
        if (matches(framework->leak_pattern, library, false))
            return true;
    return gmd_field_true(group, "caching_allocator");
}

static const char *find_rule(const struct gmd_suppressions *suppressions, struct gmd_map *known,
                             json_object *group, bool is_growth)
{
    size_t index = first_rule(suppressions, known, group);
    if (index < suppressions->n_rules)
        return suppressions->rules[index].text;
    return suppressions->has_defaults && !is_growth && matches_defaults(group) ? "default" : NULL;
}

/* Whoever names a cache in a rule has accepted that it is not looked into. */
static void excuse_unseen(const struct gmd_suppressions *suppressions, struct gmd_map *known,
                          json_object *answer)
{
    json_object *kept = gmd_list_new();

    GMD_EACH (cache, gmd_field(answer, "unseen"))
        if (first_rule(suppressions, known, cache) == suppressions->n_rules)
            gmd_append(kept, json_object_get(cache));
    if (gmd_length(kept) < gmd_length(gmd_field(answer, "unseen")))
        gmd_set_int(answer, "unseen_bytes", gmd_sum_field(kept, "bytes"));
    gmd_set(answer, "unseen", kept);
}

void gmd_suppressions_apply(const struct gmd_suppressions *suppressions, json_object *answer)
{
    json_object *kept = gmd_list_new();
    json_object *quieted = gmd_list_new();
    struct gmd_map known = GMD_MAP_INIT(size_t);

    GMD_EACH (group, gmd_field(answer, "groups")) {
        const char *rule =
            find_rule(suppressions, &known, group, gmd_field_int(group, "bytes_per_second") > 0);
        if (rule)
            gmd_set_text(group, "rule", rule);
        gmd_append(rule ? quieted : kept, json_object_get(group));
    }
    excuse_unseen(suppressions, &known, answer);
    gmd_map_deinit(&known);

    if (gmd_length(quieted) > 0)
        gmd_set_int(answer, "bytes", gmd_sum_field(kept, "bytes"));
    gmd_set(answer, "groups", kept);
    gmd_set_int(answer, "suppressed_bytes", gmd_sum_field(quieted, "bytes"));
    gmd_set(answer, "suppressed", quieted);
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

static void drop_comment(char *line)
{
    /* A # within a word is part of a name, as in {lambda()#1}. */
    for (char *at = line; (at = strchr(at, '#')); at++) {
        if (at == line || strchr(BLANKS, at[-1])) {
            *at = '\0';
            return;
        }
    }
}

static int add_rule(struct gmd_suppressions *suppressions, char *line, struct gmd_error *error)
{
    static const struct {
        const char *name;
        unsigned targets;
    } kinds[] = {
        {"function", TARGET_FUNCTION},
        {"file", TARGET_FILE},
        {"library", TARGET_LIBRARY},
        {"leak", TARGET_FUNCTION | TARGET_FILE | TARGET_LIBRARY},
    };
    size_t kind_length = strcspn(line, ":" BLANKS);
    char *colon = line + kind_length + strspn(line + kind_length, BLANKS);

    for (size_t i = 0; *colon == ':' && i < GMD_COUNT(kinds); i++) {
        if (strlen(kinds[i].name) != kind_length ||
            strncasecmp(line, kinds[i].name, kind_length) != 0)
            continue;
        const char *pattern = trim(colon + 1);
        if (!*pattern)
            return GMD_FAIL(error, -EINVAL, "'%s:' needs a pattern", kinds[i].name);
        if (gmd_array_reserve(&suppressions->rules, &suppressions->capacity,
                              suppressions->n_rules + 1, sizeof(*suppressions->rules)) < 0)
            return GMD_FAIL(error, -ENOMEM, "out of memory");

        char *text = gmd_sprintf("%s:%s", kinds[i].name, pattern);
        suppressions->rules[suppressions->n_rules++] = (struct gmd_suppression){
            .text = text,
            .pattern = text + kind_length + 1,
            .targets = kinds[i].targets,
            .is_substring = strcmp(kinds[i].name, "leak") == 0,
        };
        return 0;
    }
    return GMD_FAIL(
        error, -EINVAL,
        "'%.80s' is no rule; one starts with function:, file:, library: or leak:", line);
}

static int read_line(void *context, char *line, uint64_t number, struct gmd_error *error)
{
    (void)number;
    drop_comment(line);
    line = trim(line);
    return *line ? add_rule(context, line, error) : 0;
}

int gmd_suppressions_read(struct gmd_suppressions *suppressions, FILE *file, const char *name,
                          struct gmd_error *error)
{
    return gmd_lines_read(file, name, read_line, suppressions, error);
}

int gmd_suppressions_init(struct gmd_suppressions *suppressions, const struct gmd_options *options,
                          struct gmd_error *error)
{
    *suppressions = (struct gmd_suppressions){
        .has_defaults = !GMD_GIVEN(options, NO_DEFAULT_SUPPRESSIONS),
    };

    int r = 0;
    for (size_t i = 0; r == 0 && i < options->suppressions.n_items; i++) {
        const char *path = options->suppressions.items[i];
        FILE *file = fopen(path, "re");
        if (!file)
            return GMD_FAIL(error, -EIO, "cannot read %s: %s", path, strerror(errno));
        r = gmd_suppressions_read(suppressions, file, path, error);
        fclose(file);
    }
    return r;
}

void gmd_suppressions_deinit(struct gmd_suppressions *suppressions)
{
    for (size_t i = 0; i < suppressions->n_rules; i++)
        free(suppressions->rules[i].text);
    free(suppressions->rules);
    *suppressions = (struct gmd_suppressions){0};
}
