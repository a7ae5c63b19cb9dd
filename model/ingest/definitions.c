/* The GPUs, texts, modules, stacks, regions, labels, sites and work that records name by id. */
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/ingest/ingest.h"
#include "model/ingest/stack_frames.h"
#include "model/state/counters.h"
#include "model/state/meters.h"
#include "model/state/quota.h"
#include "model/state/registry.h"

#define BUILD_ID_MAX_BYTES 256U

static int copy_text(struct gmd_proc *proc, char **out, const char *text, struct gmd_error *error)
{
    if (strlen(text) > GMD_TEXT_MAX_BYTES)
        return GMD_BAD_EVENT(error, "a text is over %u bytes long", GMD_TEXT_MAX_BYTES);
    return gmd_proc_copy_text(proc, out, text);
}

static int define_text(struct gmd_proc *proc, const Gmd__Definition *definition,
                       struct gmd_error *error)
{
    int r = GMD_TABLE_GROW(proc, proc->defined.texts);
    if (r == 0)
        r = copy_text(proc, &proc->defined.texts.items[proc->defined.texts.n], definition->text,
                      error);
    if (r == 0)
        proc->defined.texts.n++;
    return r;
}

static int define_gpu(struct gmd_proc *proc, const Gmd__Definition *definition,
                      struct gmd_error *error)
{
    const Gmd__Gpu *gpu = definition->gpu;
    struct gmd_process_gpu *proc_gpu;

    int r = GMD_TABLE_GROW(proc, proc->defined.gpus);
    if (r == 0)
        r = gmd_proc_charge(proc, 0); /* A new GPU is charged by force, so ask first. */
    if (r == 0)
        r = gmd_proc_add_gpu(proc, gpu->uuid, &proc_gpu, error);
    if (r != 0)
        return r;
    if (proc_gpu->name)
        return GMD_BAD_EVENT(error, "%s is defined under two ids", gpu->uuid);

    r = copy_text(proc, &proc_gpu->name, gpu->name, error);
    if (r < 0)
        return r;
    proc_gpu->ordinal = gpu->ordinal;
    proc->defined.gpus.items[proc->defined.gpus.n++] = proc_gpu;
    return 0;
}

static int define_module(struct gmd_proc *proc, const Gmd__Definition *definition,
                         struct gmd_error *error)
{
    const ProtobufCBinaryData *build_id = &definition->module->build_id;
    struct gmd_proc_module module = {.build_id_bytes = GMD_MIN(build_id->len, BUILD_ID_MAX_BYTES)};

    int r = GMD_TABLE_GROW(proc, proc->defined.modules);
    if (r == 0)
        r = copy_text(proc, &module.path, definition->module->path, error);
    if (r == 0)
        r = gmd_proc_allocate(proc, &module.build_id, module.build_id_bytes);
    if (r != 0) {
        free(module.path);
        return r;
    }
    if (module.build_id_bytes > 0)
        memcpy(module.build_id, build_id->data, module.build_id_bytes);
    proc->defined.modules.items[proc->defined.modules.n++] = module;
    return 0;
}

static int check_stack(const struct gmd_proc *proc, const Gmd__Stack *stack,
                       struct gmd_error *error)
{
    size_t n = stack->n_module;

    if (stack->n_address != n || stack->n_function != n || stack->n_file != n || stack->n_line != n)
        return GMD_BAD_EVENT(error, "the columns of a stack differ in length");
    if (n > GMD_STACK_MAX_FRAMES)
        return GMD_BAD_EVENT(error, "a stack has over %u frames", GMD_STACK_MAX_FRAMES);
    for (size_t i = 0; i < n; i++)
        if (stack->module[i] > proc->defined.modules.n ||
            stack->function[i] > proc->defined.texts.n || stack->file[i] > proc->defined.texts.n)
            return GMD_BAD_EVENT(error, "a stack names a module or text that is not defined");
    return 0;
}

static int define_stack(struct gmd_proc *proc, const Gmd__Definition *definition,
                        struct gmd_error *error)
{
    const Gmd__Stack *stack = definition->stack;

    int r = check_stack(proc, stack, error);
    if (r == 0)
        r = GMD_TABLE_GROW(proc, proc->defined.stacks);
    return r == 0 ? gmd_proc_add_stack(proc, stack) : r;
}

static int copy_name(struct gmd_proc *proc, char **out, const char *name, struct gmd_error *error)
{
    if (strlen(name) > GMD_NAME_MAX_BYTES)
        return GMD_BAD_EVENT(error, "a region or label is over %u bytes long", GMD_NAME_MAX_BYTES);
    return gmd_proc_copy_text(proc, out, name);
}

static int define_region(struct gmd_proc *proc, const Gmd__Definition *definition,
                         struct gmd_error *error)
{
    struct gmd_proc_region region = {.parent = definition->region->parent, .depth = 1};

    if (region.parent > proc->defined.regions.n)
        return GMD_BAD_EVENT(error, "a region is inside one that is not defined");
    if (region.parent)
        region.depth += proc->defined.regions.items[region.parent - 1].depth;
    if (region.depth > GMD_REGION_MAX_DEPTH)
        return GMD_BAD_EVENT(error, "regions are nested over %u deep", GMD_REGION_MAX_DEPTH);

    int r = GMD_TABLE_GROW(proc, proc->defined.regions);
    if (r == 0)
        r = copy_name(proc, &region.name, definition->region->name, error);
    if (r == 0)
        proc->defined.regions.items[proc->defined.regions.n++] = region;
    return r;
}

static int define_label(struct gmd_proc *proc, const Gmd__Definition *definition,
                        struct gmd_error *error)
{
    int r = GMD_TABLE_GROW(proc, proc->defined.labels);
    if (r == 0)
        r = copy_name(proc, &proc->defined.labels.items[proc->defined.labels.n], definition->label,
                      error);
    if (r == 0)
        proc->defined.labels.n++;
    return r;
}

static int define_site(struct gmd_proc *proc, const Gmd__Definition *definition,
                       struct gmd_error *error)
{
    const Gmd__Site *site = definition->site;
    Gmd__Space space = gmd_kind_space(site->kind);
    bool on_gpu = gmd_space_is_on_gpu(space);

    if (site->kind == GMD__KIND__KIND_UNKNOWN ||
        !protobuf_c_enum_descriptor_get_value(&gmd__kind__descriptor, (int)site->kind))
        return GMD_BAD_EVENT(error, "a site has the unknown kind %u", (unsigned)site->kind);
    if ((unsigned)site->role >= (site->kind == GMD__KIND__KIND_TENSOR ? GMD_N_ROLES : 1U))
        return GMD_BAD_EVENT(error, "a site has the role %u, which its kind cannot have",
                             (unsigned)site->role);
    if (site->is_sample && (site->kind != GMD__KIND__KIND_TENSOR || site->role))
        return GMD_BAD_EVENT(error, "a sample has a role, or is not of tensors");
    if (site->stack > proc->defined.stacks.n || site->gpu > proc->defined.gpus.n ||
        (on_gpu && !site->gpu))
        return GMD_BAD_EVENT(error, "a site names a GPU or stack that is not defined");
    if (site->region > proc->defined.regions.n || site->label > proc->defined.labels.n)
        return GMD_BAD_EVENT(error, "a site names a region or label that is not defined");

    struct gmd_proc_site kept = {
        .space = gmd_proc_find_space(proc, site->gpu, space),
        .stack = site->stack,
        .gpu = on_gpu ? (uint16_t)site->gpu : 0,
        .kind = (uint8_t)site->kind,
        .role = (uint8_t)site->role,
        .is_sample = site->is_sample,
        .region = (uint16_t)site->region,
        .label = (uint16_t)site->label,
    };
    int r = GMD_TABLE_GROW(proc, proc->defined.sites);
    if (r == 0)
        r = gmd_meters_connect(proc, &kept);
    if (r < 0)
        return r;
    kept.space->n_sites++;
    kept.space->log.keeps_lows = gmd_kind_is_tensor(site->kind);
    if (site->kind == GMD__KIND__KIND_POOL)
        gmd_proc_gpu(proc, site->gpu)->state.has_pool = true;
    proc->defined.sites.items[proc->defined.sites.n++] = kept;
    return 0;
}

static int define_work(struct gmd_proc *proc, const Gmd__Definition *definition,
                       struct gmd_error *error)
{
    const Gmd__Work *work = definition->work;

    if ((unsigned)work->type > GMD__WORK_TYPE__WORK_TYPE_MEMSET)
        return GMD_BAD_EVENT(error, "GPU work has the unknown type %u", (unsigned)work->type);
    if (work->gpu > proc->defined.gpus.n || work->name > proc->defined.texts.n)
        return GMD_BAD_EVENT(error, "GPU work names a GPU or text that is not defined");
    if (work->region > proc->defined.regions.n || work->label > proc->defined.labels.n)
        return GMD_BAD_EVENT(error, "GPU work names a region or label that is not defined");
    int r = GMD_TABLE_GROW(proc, proc->defined.works);
    if (r < 0)
        return r;

    struct gmd_proc_work *kept = &proc->defined.works.items[proc->defined.works.n++];
    *kept = (struct gmd_proc_work){.totals = GMD__WORK_TOTALS__INIT,
                                   .type = work->type,
                                   .gpu = work->gpu,
                                   .name = work->name,
                                   .region = work->region,
                                   .label = work->label,
                                   .local_bytes_per_thread = work->local_bytes_per_thread};
    kept->is_graph = work->is_graph;
    kept->graph_kernels =
        work->is_graph ? GMD_MAX(work->graph_kernels, GMD_NO_FIGURE) : GMD_NO_FIGURE;
    kept->totals.work = definition->id;
    return 0;
}

int gmd_apply_definition(struct gmd_proc *proc, const Gmd__Definition *definition,
                         struct gmd_error *error)
{
    const struct {
        const char *name;
        size_t n_defined;
        uint32_t max;
        int (*define)(struct gmd_proc *, const Gmd__Definition *, struct gmd_error *);
    } series[] = {
        [GMD__DEFINITION__BODY_TEXT] = {"text", proc->defined.texts.n, GMD_TEXTS_MAX, define_text},
        [GMD__DEFINITION__BODY_GPU] = {"GPU", proc->defined.gpus.n, GMD_GPUS_MAX, define_gpu},
        [GMD__DEFINITION__BODY_MODULE] = {"module", proc->defined.modules.n, GMD_MODULES_MAX,
                                          define_module},
        [GMD__DEFINITION__BODY_STACK] = {"stack", proc->defined.stacks.n, GMD_STACKS_MAX,
                                         define_stack},
        [GMD__DEFINITION__BODY_SITE] = {"site", proc->defined.sites.n, GMD_SITES_MAX, define_site},
        [GMD__DEFINITION__BODY_WORK] = {"work", proc->defined.works.n, GMD_WORKS_MAX, define_work},
        [GMD__DEFINITION__BODY_REGION] = {"region", proc->defined.regions.n, GMD_REGIONS_MAX,
                                          define_region},
        [GMD__DEFINITION__BODY_LABEL] = {"label", proc->defined.labels.n, GMD_LABELS_MAX,
                                         define_label},
        [GMD__DEFINITION__BODY_METRIC] = {"metric", proc->counters ? proc->counters->metrics.n : 0,
                                          GMD_METRICS_MAX, gmd_define_metric},
    };
    size_t i = definition->body_case;

    if (i >= GMD_COUNT(series) || !series[i].define ||
        gmd_id_is_defined(definition->id, series[i].n_defined))
        return 0;
    if (definition->id != series[i].n_defined + 1)
        return GMD_BAD_EVENT(error, "%s %u is defined out of turn; the next is %zu", series[i].name,
                             definition->id, series[i].n_defined + 1);
    if (definition->id > series[i].max)
        return GMD_BAD_EVENT(error, "%s %u is past the limit of %u for one process", series[i].name,
                             definition->id, series[i].max);
    return series[i].define(proc, definition, error);
}
