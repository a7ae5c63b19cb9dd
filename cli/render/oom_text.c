#include "cli/render/oom_text.h"

#include <stdlib.h>
#include <string.h>

#include "cli/render/allocator.h"
#include "cli/render/process.h"
#include "common/common.h"

char *gmd_oom_refusal(json_object *oom)
{
    json_object *figures = gmd_allocator_figures(oom);
    bool has_size = gmd_field(figures, "total_bytes") != NULL;

    if (gmd_field_true(figures, "by_fraction"))
        return gmd_sprintf("The job's own cap%s%s, from %s, refused it.", has_size ? " of " : "",
                           has_size ? gmd_label_size_of(figures, "total_bytes").text : "",
                           gmd_framework_of(oom)->cap_source);
    if (gmd_field(oom, "limit_bytes"))
        return gmd_sprintf("The job's limit of %s refused it.",
                           gmd_label_size_of(oom, "limit_bytes").text);
    if (gmd_field_is(oom, "cause", "limit"))
        return gmd_sprintf("A limit's variable has a bad value, so every request is refused.");
    if (gmd_field(oom, "free_bytes"))
        return gmd_sprintf("%s of %s was free.", gmd_label_size_of(oom, "free_bytes").text,
                           gmd_label_size_of(oom, "total_bytes").text);
    return NULL;
}

/* "2.3 GiB of 3.0 GiB". */
static struct gmd_label label_share(json_object *figures, int64_t bytes)
{
    if (!gmd_field(figures, "total_bytes"))
        return gmd_label_size(bytes);
    return gmd_label("%s of %s", gmd_label_size(bytes).text,
                     gmd_label_size_of(figures, "total_bytes").text);
}

static int64_t known_bytes(json_object *figures, const char *field)
{
    return GMD_MAX(gmd_field_int(figures, field), 0);
}

/* An account that does not tell graphs' pools from other private ones has only their sum. */
static bool blames_only_graphs(json_object *figures)
{
    return known_bytes(figures, "graph_pool_bytes") >= known_bytes(figures, "private_free_bytes");
}

static char *explain_pools(json_object *figures)
{
    int64_t bytes = GMD_MAX(known_bytes(figures, "graph_pool_bytes"),
                            known_bytes(figures, "private_free_bytes"));

    return gmd_sprintf("Cause: memory held by CUDA graphs%s. They kept %s that no tensor used, "
                       "and that nothing else may use.",
                       blames_only_graphs(figures) ? "" : " or memory pools",
                       label_share(figures, bytes).text);
}

char *gmd_oom_verdict(json_object *oom)
{
    const struct gmd_framework *framework = gmd_framework_of(oom);
    json_object *figures = gmd_field(oom, framework->key);
    const char *growth = gmd_field_true(figures, "by_growth") ? ", which had been growing" : "";
    int64_t tensor_bytes =
        known_bytes(figures, "tensor_bytes") - known_bytes(figures, "released_bytes");
    int64_t unused_bytes = gmd_add(gmd_field_int(figures, "reserved_bytes"), -tensor_bytes);

    if (gmd_field_is(oom, framework->state_field, "off"))
        return gmd_allocator_hint(framework, "tells live tensors from fragmentation");
    if (gmd_field_is(figures, "verdict", "tensors"))
        return gmd_sprintf("Cause: live tensors%s. They held %s.", growth,
                           label_share(figures, tensor_bytes).text);
    if (gmd_field_is(figures, "verdict", "fragmentation"))
        return gmd_sprintf("Cause: fragmentation. %s held %s that no tensor used, but its largest "
                           "free block was %s.",
                           framework->name, gmd_label_size(unused_bytes).text,
                           gmd_field(figures, "largest_free_bytes")
                               ? gmd_label_size_of(figures, "largest_free_bytes").text
                               : "too small");
    if (gmd_field_is(figures, "verdict", "graph_pools"))
        return explain_pools(figures);
    if (gmd_field_is(figures, "verdict", "outside"))
        return gmd_sprintf("Cause: memory outside %s%s. This process held %s that %s's allocator "
                           "does not know of.",
                           framework->name, growth,
                           label_share(figures, gmd_field_int(figures, "outside_bytes")).text,
                           framework->name);
    if (gmd_field_is(figures, "verdict", "neighbour"))
        return gmd_sprintf("Cause: a neighbour. Other processes held %s.",
                           label_share(figures, gmd_field_int(figures, "neighbour_bytes")).text);
    if (framework->is_pool && gmd_field_true(figures, "by_fraction"))
        return gmd_sprintf(
            "The cause is unknown. Either the failed program needed more in all than "
            "the %s that was free, or that was in too small pieces.",
            gmd_label_size(unused_bytes).text);
    if (gmd_field_true(figures, "by_fraction"))
        return gmd_sprintf("The cause is live tensors, which held %s, or the %s that no tensor "
                           "used. The cap's size would tell which, and is unknown.",
                           gmd_label_size(tensor_bytes).text, gmd_label_size(unused_bytes).text);
    if (!figures)
        return NULL;
    return gmd_sprintf("Live tensors held %s. Who held the rest is unknown, and so is the cause.",
                       label_share(figures, tensor_bytes).text);
}

char *gmd_oom_growing_place(json_object *group)
{
    json_object *frames = gmd_field(group, "frames");
    json_object *caller = gmd_item(frames, 1);
    const char *file = gmd_field_text(caller, "file", NULL);
    const char *name = gmd_field_text(group, "name", "?");

    if (!gmd_field_true(group, "tensors") || !file ||
        gmd_field_is(gmd_item(frames, 0), "file", file))
        return gmd_sprintf("%s", name);
    return gmd_sprintf("%s under %s:%s", name, basename(file),
                       gmd_label_id(gmd_field_int(caller, "line")).text);
}

/* Which line makes a cache grow is a matter of chance, so that line is not named. */
static char *advise_on_growth(json_object *oom, json_object *advice)
{
    json_object *fastest = NULL;

    GMD_EACH (group, gmd_field(oom, "growing"))
        if (gmd_length(gmd_field(group, "frames")) > 0 &&
            !gmd_field_true(group, "caching_allocator") &&
            gmd_field_int(group, "bytes_per_second") > gmd_field_int(fastest, "bytes_per_second"))
            fastest = group;

    char *place = fastest ? gmd_oom_growing_place(fastest) : NULL;
    char *text = gmd_sprintf("Stop the growth%s%s: %s", place ? " at " : "", place ? place : "",
                             gmd_field_is(advice, "role", "activations")
                                 ? "drop or detach the losses and outputs that you keep"
                                 : "free what is no longer needed");
    free(place);
    return text;
}

static char *advise_on_neighbours(json_object *oom)
{
    if (gmd_field_is(oom, "cause", "limit"))
        return gmd_sprintf("Run fewer of the job's processes under this limit");
    GMD_EACH (holder, gmd_field(oom, "holders"))
        if (gmd_field(holder, "pid") && gmd_field_int(holder, "pid") != gmd_field_int(oom, "pid"))
            return gmd_sprintf("Move the other processes off this GPU; the largest is PID %s (%s)",
                               gmd_label_id(gmd_field_int(holder, "pid")).text,
                               gmd_process_name(holder, "-"));
    return gmd_sprintf("Move the other processes off this GPU");
}

static char *describe_change(json_object *oom, json_object *advice)
{
    static const char *const plain[][2] = {
        {"activations", "Keep fewer activations: use a smaller batch or input, or in training, "
                        "activation checkpointing"},
        {"optimizer", "Shrink the optimizer's state: keep it in 8 bits, shard it or offload it"},
        {"gradients", "Keep fewer gradients: train fewer parameters, as LoRA does, or shard them"},
        {"weights", "Shrink the weights: load them in fewer bits, or split them over more GPUs"},
        {"graph_pools",
         "Delete the graphs that are no longer replayed, and let the rest share one pool"},
    };
    const struct gmd_framework *framework = gmd_framework_of(oom);
    const char *setting = gmd_field_text(gmd_allocator_figures(oom), "setting", NULL);

    for (size_t i = 0; i < GMD_COUNT(plain); i++)
        if (gmd_field_is(advice, "change", plain[i][0]))
            return gmd_sprintf("%s", plain[i][1]);
    if (gmd_field_is(advice, "change", "growth"))
        return advise_on_growth(oom, advice);
    if (gmd_field_is(advice, "change", "neighbour"))
        return advise_on_neighbours(oom);
    if (gmd_field_is(advice, "change", "fragments"))
        return setting ? gmd_sprintf("Set %s", setting)
                       : gmd_sprintf("Make lasting tensors first, and not between passing ones");
    if (gmd_field_is(advice, "change", "outside"))
        return gmd_sprintf("Shrink what this process holds outside %s", framework->name);
    if (gmd_field_is(advice, "change", "fraction"))
        return gmd_sprintf("Raise the cap of %s", framework->cap_source);
    if (gmd_field_is(advice, "change", "request") && gmd_field(oom, "missing_bytes"))
        return gmd_sprintf("Make the failed request smaller, by at least %s",
                           gmd_label_size_of(oom, "missing_bytes").text);
    if (gmd_field_is(advice, "change", "request"))
        return gmd_sprintf("Make the failed request smaller");
    return gmd_sprintf("%s", gmd_field_text(advice, "change", "-"));
}

char *gmd_oom_advice(json_object *oom, json_object *advice)
{
    bool is_estimate = gmd_field_is(advice, "change", "growth");
    char *change = describe_change(oom, advice);
    char *text = gmd_sprintf("%s. That %s %s%s.", change,
                             gmd_field_is(advice, "change", "fraction") ? "gives" : "frees",
                             gmd_field_true(advice, "at_most") ? "up to "
                             : is_estimate                     ? "about "
                                                               : "",
                             gmd_label_size_of(advice, "bytes").text);

    free(change);
    return text;
}
