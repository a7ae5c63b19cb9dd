/* The output of Valgrind's Massif: snapshots of the total, some with a tree of who held it. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/export/calls.h"
#include "cli/export/export.h"
#include "common/common.h"

#define SNAPSHOTS 200U
#define SNAPSHOTS_PER_TREE 10U
/* A process with more stacks gets fewer trees, and their smallest branches are summed. */
#define FULL_TREE_PATHS 4000U
#define THRESHOLD_SHARE 2000 /* Of the total. */
#define THRESHOLD_TEXT "0.05%"
#define NO_FRAME UINT32_MAX

struct tree {
    FILE *file;
    const struct gmd_path_frame *frames;
    int64_t threshold_bytes;
};

/* Paths that agree in their first `depth` frames. */
struct branch {
    const struct gmd_call_path *paths;
    size_t n_paths;
    size_t depth;
    int64_t bytes;
};

static uint32_t frame_at(const struct gmd_call_path *path, size_t depth)
{
    return depth < path->n_frames ? path->frames[depth] : NO_FRAME;
}

static int by_frames(const void *left, const void *right)
{
    for (size_t depth = 0;; depth++) {
        uint32_t a = frame_at(left, depth);
        uint32_t b = frame_at(right, depth);
        if (a != b || a == NO_FRAME)
            return (a > b) - (a < b);
    }
}

static int larger_first(const void *left, const void *right)
{
    const struct branch *a = left;
    const struct branch *b = right;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->paths > b->paths) - (a->paths < b->paths);
}

/* Returns how many children it put in out, which has room for one for each path. */
static size_t split(const struct branch *branch, struct branch *out)
{
    size_t n = 0;

    for (size_t i = 0; i < branch->n_paths; i++) {
        const struct gmd_call_path *path = &branch->paths[i];
        if (i == 0 || frame_at(path, branch->depth) != frame_at(path - 1, branch->depth))
            out[n++] = (struct branch){.paths = path, .depth = branch->depth + 1};
        out[n - 1].n_paths++;
        out[n - 1].bytes += path->bytes;
    }
    /* Where every path ends, the branch is a leaf. */
    if (n == 1 && frame_at(out->paths, branch->depth) == NO_FRAME)
        return 0;
    qsort(out, n, sizeof(*out), larger_first);
    return n;
}

/* ms_print takes '#' to start a comment anywhere in a line. */
static void put_text(FILE *file, const char *text)
{
    for (; *text; text++)
        fputc(*text == '#' ? '_' : *text, file);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a stack, which is bounded. */
static void put_branch(const struct tree *tree, const struct branch *branch)
{
    FILE *file = tree->file;
    struct branch *children = gmd_must(calloc(branch->n_paths + 1, sizeof(*children)));
    size_t n_children = split(branch, children);
    size_t n_large = n_children;
    int64_t small_bytes = 0;

    while (n_large > 0 && children[n_large - 1].bytes < tree->threshold_bytes)
        small_bytes += children[--n_large].bytes;
    size_t n_small = n_children - n_large;

    fprintf(file, "%*sn%zu: %" PRId64 " ", (int)branch->depth, "", n_large + (n_small > 0),
            branch->bytes);
    if (branch->depth == 0) {
        fputs("(heap allocation functions) cuMemAlloc and the like", file);
    } else {
        uint32_t frame = frame_at(branch->paths, branch->depth - 1);
        fputs("0x0: ", file);
        put_text(file, frame == NO_FRAME ? "(nothing further)" : tree->frames[frame].text);
    }
    fputc('\n', file);
    for (size_t i = 0; i < n_large; i++)
        put_branch(tree, &children[i]);
    /* Massif's own words, which its readers look for. */
    if (n_small > 0)
        fprintf(file, "%*sn0: %" PRId64 " in %zu %s below massif's threshold (%s)\n",
                (int)branch->depth + 1, "", small_bytes, n_small,
                n_small == 1 ? "place," : "places, all", THRESHOLD_TEXT);
    free(children);
}

static void put_tree(FILE *file, struct gmd_call_paths *paths, int64_t bytes)
{
    struct tree tree = {.file = file,
                        .frames = paths->frames,
                        .threshold_bytes =
                            paths->n_items > FULL_TREE_PATHS ? bytes / THRESHOLD_SHARE : 0};

    if (paths->n_items > 1)
        qsort(paths->items, paths->n_items, sizeof(*paths->items), by_frames);
    put_branch(&tree,
               &(struct branch){.paths = paths->items, .n_paths = paths->n_items, .bytes = bytes});
}

static void put_heading(FILE *file, json_object *timeline)
{
    json_object *process = gmd_item(gmd_field(timeline, "processes"), 0);
    char *command =
        gmd_printable(gmd_field_text(process, "command", gmd_field_text(process, "job", "?")));

    fprintf(file,
            "desc: gpumemctl export, %s memory\ncmd: ", gmd_field_text(timeline, "space", "?"));
    put_text(file, command);
    fputs("\ntime_unit: ms\n", file);
    free(command);
}

struct writing {
    FILE *file;
    struct gmd_answer_source *source;
    Gmd__Query query; /* For stacks. */
    bool has_one_account;
    size_t next_tree; /* The index of the next snapshot that gets one. */
};

/* A tree is written only if it adds up: the moment may be one of several with the same time. */
static int put_snapshot(struct writing *writing, size_t index, json_object *point, bool is_peak,
                        struct gmd_error *error)
{
    double seconds = json_object_get_double(gmd_item(point, 0));
    int64_t bytes = json_object_get_int64(gmd_item(point, 1));
    json_object *stacks = NULL;
    struct gmd_call_paths paths = {0};

    if (bytes > 0 &&
        (is_peak || ((index + 1) % SNAPSHOTS_PER_TREE == 0 && index >= writing->next_tree))) {
        writing->query.at = is_peak && writing->has_one_account ? GMD__MOMENT__MOMENT_PEAK
                                                                : GMD__MOMENT__MOMENT_TIME;
        writing->query.at_elapsed_ns = (uint64_t)llround(seconds * 1e9);
        int r = gmd_ask_packed(writing->source, &writing->query, &stacks, error);
        if (r == 0)
            r = gmd_call_paths_init(&paths, stacks, error);
        if (r < 0) {
            json_object_put(stacks);
            return r;
        }
        writing->next_tree = index + paths.n_items / FULL_TREE_PATHS * SNAPSHOTS_PER_TREE;
    }
    bool has_tree = gmd_field_int(stacks, "bytes") == bytes;
    fprintf(writing->file,
            "#-----------\nsnapshot=%zu\n#-----------\ntime=%.0f\nmem_heap_B=%" PRId64
            "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
            index, floor(seconds * 1e3), bytes,
            !has_tree ? "empty"
            : is_peak ? "peak"
                      : "detailed");
    if (has_tree)
        put_tree(writing->file, &paths, bytes);
    gmd_call_paths_deinit(&paths);
    json_object_put(stacks);
    return 0;
}

int gmd_export_massif(FILE *file, struct gmd_answer_source *source,
                      const struct gmd_options *options, struct gmd_error *error)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_TIMELINE, options);
    json_object *timeline = NULL;

    query.by = GMD__GROUPING__GROUPING_KIND;
    query.max_points = SNAPSHOTS;
    query.together = gmd_options_name_whole_job(options);
    int r = gmd_ask(source, &query, &timeline, error);
    if (r < 0)
        return r;
    gmd_export_warn_if_incomplete(timeline);
    if (!gmd_field_true(timeline, "exact_sum"))
        gmd_say("warning: the totals are estimates, as they add up thinned timelines; --gpu and a "
                "PID pick one");

    Gmd__Selector selector = options->selector;
    struct writing writing = {.file = file,
                              .source = source,
                              .query = gmd_query_from_options(GMD__TOPIC__TOPIC_STACKS, options),
                              .has_one_account = gmd_length(gmd_field(timeline, "gpus")) == 1};
    selector.key = (uint32_t)GMD_MAX(gmd_field_int(timeline, "key"), 0);
    writing.query.selector = &selector;
    writing.query.together = !selector.key && query.together;

    int64_t peak_bytes = gmd_field_int(gmd_field(timeline, "peak"), "bytes");
    put_heading(file, timeline);
    GMD_EACH (point, gmd_field(timeline, "points")) {
        bool is_peak = json_object_get_int64(gmd_item(point, 1)) == peak_bytes;
        if (is_peak)
            peak_bytes = GMD_UNKNOWN;
        if (r == 0)
            r = put_snapshot(&writing, point_index, point, is_peak, error);
    }
    json_object_put(timeline);
    return r;
}
