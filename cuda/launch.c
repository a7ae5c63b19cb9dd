#include "cuda/launch.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/common.h"

#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name

#define SHAPE(from)                                                                                \
    .grid = {(from)->gridDimX, (from)->gridDimY, (from)->gridDimZ},                                \
    .block = {(from)->blockDimX, (from)->blockDimY, (from)->blockDimZ}

static struct gmd_launch read_plain(const void *params)
{
    const cuLaunchKernel_params *plain = params;
    return (struct gmd_launch){.function = plain->f, .stream = plain->hStream, SHAPE(plain)};
}

static struct gmd_launch read_extended(const void *params)
{
    const cuLaunchKernelEx_params *extended = params;
    const CUlaunchConfig *config = extended->config;

    if (!config)
        return (struct gmd_launch){.function = extended->f};
    return (struct gmd_launch){.function = extended->f, .stream = config->hStream, SHAPE(config)};
}

static struct gmd_launch read_cooperative(const void *params)
{
    const cuLaunchCooperativeKernel_params *joint = params;
    return (struct gmd_launch){.function = joint->f, .stream = joint->hStream, SHAPE(joint)};
}

static struct gmd_launch read_graph(const void *params)
{
    const cuGraphLaunch_params *graph = params;
    return (struct gmd_launch){.graph = graph->hGraph, .stream = graph->hStream};
}

/* The runtime's launches come through these too, under the same correlation id. */
static const struct row {
    struct gmd_launch (*read)(const void *params);
    CUpti_CallbackId id;
    bool is_per_thread;
} rows[] = {
    {read_plain, ID(cuLaunchKernel), false},
    {read_extended, ID(cuLaunchKernelEx), false},
    {read_graph, ID(cuGraphLaunch), false},
    {read_cooperative, ID(cuLaunchCooperativeKernel), false},
    {read_plain, ID(cuLaunchKernel_ptsz), true},
    {read_extended, ID(cuLaunchKernelEx_ptsz), true},
    {read_graph, ID(cuGraphLaunch_ptsz), true},
    {read_cooperative, ID(cuLaunchCooperativeKernel_ptsz), true},
    {NULL, ID(cuLaunchCooperativeKernelMultiDevice), false},
};

static gmd_launch_fn *_Atomic listeners[GMD_N_LISTENERS];
static _Atomic bool are_kept_on;

void gmd_launch_keep_callbacks(void)
{
    are_kept_on = true;
}

void gmd_launch_listen(enum gmd_launch_listener who, gmd_launch_fn *listener)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_on;
    bool is_wanted = are_kept_on;

    pthread_mutex_lock(&lock);
    listeners[who] = listener;
    for (size_t i = 0; i < GMD_N_LISTENERS; i++)
        is_wanted |= listeners[i] != NULL;
    for (size_t i = 0; is_wanted != is_on && i < GMD_COUNT(rows); i++) {
        if (is_wanted)
            gmd_cupti.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, rows[i].id);
        else
            gmd_cupti.disable_callback(CUPTI_CB_DOMAIN_DRIVER_API, rows[i].id);
    }
    is_on = is_wanted;
    pthread_mutex_unlock(&lock);
}

static const struct row *find_row(CUpti_CallbackId id)
{
    const struct row *row = rows;
    while (row->read && row->id != id)
        row++;
    return row->id == id ? row : NULL;
}

bool gmd_launch_has_id(CUpti_CallbackId id)
{
    return find_row(id) != NULL;
}

void gmd_launch_dispatch(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct row *row = find_row(id);
    if (!row)
        return;

    struct gmd_launch launch = row->read ? row->read(data->functionParams) : (struct gmd_launch){0};
    launch.data = data;
    launch.is_exit = data->callbackSite == CUPTI_API_EXIT;
    if (row->is_per_thread && !launch.stream)
        launch.stream = CU_STREAM_PER_THREAD;

    for (size_t i = 0; i < GMD_N_LISTENERS; i++) {
        gmd_launch_fn *listener = listeners[launch.is_exit ? GMD_N_LISTENERS - 1 - i : i];
        if (listener)
            listener(&launch);
    }
}
