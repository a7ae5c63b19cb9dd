#include "cli/analysis/suppressions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/group_rows.h"
#include "common/common.h"
#include "common/lines.h"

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

/* Gives each frame the index of its first rule, or n_rules. The caller frees the list. */
static size_t *match_frames(const struct gmd_suppressions *suppressions, json_object *frames)
{
    size_t *firsts = gmd_must(calloc(gmd_length(frames) + 1, sizeof(*firsts)));

    GMD_EACH (frame, frames) {
        size_t *first = &firsts[frame_index];
        while (*first < suppressions->n_rules &&
               !matches_frame(&suppressions->rules[*first], frame))
            ++*first;
    }
    return firsts;
}

/* Returns n_rules if none matches. */
static size_t first_rule(const struct gmd_suppressions *suppressions, const size_t *frame_rules,
                         const struct gmd_group_row *row)
{
    const char *library = gmd_field_text(row->fields, "library", "");
    size_t first = 0;

    while (first < suppressions->n_rules &&
           !((suppressions->rules[first].targets & TARGET_LIBRARY) &&
             rule_matches(&suppressions->rules[first], library)))
        first++;
    for (size_t i = 0; first > 0 && i < row->n_frames; i++)
        first = GMD_MIN(first, frame_rules[row->frames[i]]);
    return first;
}

static bool matches_defaults(json_object *group)
{
    const char *library = gmd_field_text(group, "library", "");

    for (size_t i = 0; i < GMD_COUNT(default_libraries); i++)
        if (matches(default_libraries[i], library, false))
            return true;
    GMD_EACH_FRAMEWORK (framework)
        if (framework->leak_pattern && matches(framework->leak_pattern, library, false))
            return true;
    return gmd_field_true(group, "caching_allocator");
}

/* Whoever names a cache in a rule has accepted that it is not looked into. */
static void excuse_unseen(const struct gmd_suppressions *suppressions, json_object *answer)
{
    json_object *kept = gmd_list_new();

    GMD_EACH (cache, gmd_field(answer, "unseen"))
        if (first_rule(suppressions, NULL, &(struct gmd_group_row){.fields = cache}) ==
            suppressions->n_rules)
            gmd_append(kept, json_object_get(cache));
    if (gmd_length(kept) < gmd_length(gmd_field(answer, "unseen")))
        gmd_set_int(answer, "unseen_bytes", gmd_sum_field(kept, "bytes"));
    gmd_set(answer, "unseen", kept);
}

struct selection {
    const struct gmd_suppressions *suppressions;
    json_object *answer;
    struct gmd_group_rows rows;
    size_t *frame_rules;
    bool *is_listed; /* By rule, with the defaults last. NULL to list every suppressed group. */
    struct gmd_leak_choice choice;
    int64_t n_omitted_growing;
    struct sum {
        json_object *groups;
        int64_t n, bytes;
    } kept, omitted, suppressed;
};

static void count(struct sum *sum, const struct gmd_group_row *row)
{
    sum->n++;
    sum->bytes = gmd_add(sum->bytes, row->bytes);
}

static void suppress(struct selection *selection, const struct gmd_group_row *row, size_t rule)
{
    bool is_default = rule == selection->suppressions->n_rules;

    count(&selection->suppressed, row);
    if (selection->is_listed && selection->is_listed[rule])
        return;
    if (selection->is_listed)
        selection->is_listed[rule] = true;

    json_object *group = gmd_group_row_unpack(&selection->rows, row);
    gmd_set_text(group, "rule", is_default ? "default" : selection->suppressions->rules[rule].text);
    gmd_append(selection->suppressed.groups, group);
}

static void select_row(struct selection *selection, const struct gmd_group_row *row)
{
    const struct gmd_suppressions *suppressions = selection->suppressions;
    size_t rule = first_rule(suppressions, selection->frame_rules, row);
    bool grows = row->bytes_per_second > 0;
    json_object *first = gmd_item(selection->kept.groups, 0);

    if (selection->choice.only_growth && !grows)
        return;
    if (rule < suppressions->n_rules ||
        (suppressions->has_defaults && !grows && matches_defaults(row->fields))) {
        suppress(selection, row, rule);
    } else if (!first || (size_t)selection->kept.n < selection->choice.top) {
        count(&selection->kept, row);
        gmd_append(selection->kept.groups, gmd_group_row_unpack(&selection->rows, row));
    } else {
        count(&selection->omitted, row);
        selection->n_omitted_growing +=
            grows && gmd_field_true(row->fields, "tensors") == gmd_field_true(first, "tensors");
    }
}

static void write_selection(const struct selection *selection)
{
    json_object *answer = selection->answer;

    if (selection->suppressed.n > 0 || selection->choice.only_growth)
        gmd_set_int(answer, "bytes", gmd_add(selection->kept.bytes, selection->omitted.bytes));
    gmd_set(answer, "groups", selection->kept.groups);
    if (selection->omitted.n > 0) {
        gmd_set_int(answer, "n_omitted", selection->omitted.n);
        gmd_set_int(answer, "omitted_bytes", selection->omitted.bytes);
        gmd_set_int(answer, "n_omitted_growing", selection->n_omitted_growing);
    }
    gmd_set_int(answer, "suppressed_bytes", selection->suppressed.bytes);
    gmd_set(answer, "suppressed", selection->suppressed.groups);
    if (selection->is_listed)
        gmd_set_int(answer, "n_suppressed", selection->suppressed.n);
}

int gmd_suppressions_apply(const struct gmd_suppressions *suppressions, json_object *answer,
                           struct gmd_leak_choice choice, struct gmd_error *error)
{
    struct selection selection = {.suppressions = suppressions, .answer = answer, .choice = choice};
    int r = gmd_group_rows_take(&selection.rows, answer, error);
    if (r < 0)
        return r;

    selection.frame_rules = match_frames(suppressions, selection.rows.frames);
    if (!choice.lists_suppressed)
        selection.is_listed = gmd_must(calloc(suppressions->n_rules + 1, sizeof(bool)));
    selection.kept.groups = gmd_list_new();
    selection.suppressed.groups = gmd_list_new();
    for (size_t i = 0; i < selection.rows.n_items; i++)
        select_row(&selection, &selection.rows.items[i]);
    excuse_unseen(suppressions, answer);
    write_selection(&selection);

    free(selection.is_listed);
    free(selection.frame_rules);
    gmd_group_rows_deinit(&selection.rows);
    return 0;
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
