#include "injector/allocators/torch/bridge.h"

#include "common/common.h"
#include "injector/allocators/torch/figures.h"
#include "injector/allocators/torch/tensors.h"
#include "injector/base/base.h"
#include "injector/base/dictionary.h"
#include "injector/base/gpus.h"
#include "injector/base/mailbox.h"
#include "injector/queries/oom.h"
#include "injector/stacks/stacks.h"
#include "proto/proto.h"

#define STOP_WAIT_NS GMD_SECOND

#define METHOD(name)                                                                               \
    static gmd_py_object *name(__attribute__((unused)) gmd_py_object *self,                        \
                               __attribute__((unused)) gmd_py_object *arguments)

static void (*stop_thread)(uint64_t deadline_ns);

void gmd_bridge_init(void (*on_shutdown)(uint64_t deadline_ns))
{
    stop_thread = on_shutdown;
}

static gmd_py_object *none(void)
{
    return gmd_py.Py_BuildValue("");
}

METHOD(is_traced)
{
    return gmd_py.Py_BuildValue("i", (int)gmd_host_is_claimed());
}

METHOD(ordinals)
{
    char bytes[GMD_GPUS_MAX + 1] = "";
    size_t n = 0;

    /* One more than each, as the text ends at a zero. */
    for (uint32_t id = 1; id <= gmd_gpus_count(); id++)
        if (gmd_gpus_get(id)->ordinal < UINT8_MAX)
            bytes[n++] = (char)(gmd_gpus_get(id)->ordinal + 1);
    return gmd_py.Py_BuildValue("y", bytes);
}

METHOD(define_text)
{
    const char *text;
    if (!gmd_py.PyArg_ParseTuple(arguments, "y", &text))
        return NULL;
    return gmd_py.Py_BuildValue("I", gmd_dictionary_text(text));
}

METHOD(define_stack)
{
    gmd_py_object *packed;
    char *data;
    ssize_t size_bytes;
    int is_truncated;

    if (!gmd_py.PyArg_ParseTuple(arguments, "Sp", &packed, &is_truncated) ||
        gmd_py.PyBytes_AsStringAndSize(packed, &data, &size_bytes) < 0)
        return NULL;
    return gmd_py.Py_BuildValue("I",
                                gmd_tensors_define_stack(data, (size_t)size_bytes, is_truncated));
}

METHOD(set_tensors)
{
    gmd_py_object *packed;
    char *data;
    ssize_t size_bytes;

    if (!gmd_py.PyArg_ParseTuple(arguments, "S", &packed) ||
        gmd_py.PyBytes_AsStringAndSize(packed, &data, &size_bytes) < 0)
        return NULL;
    gmd_tensors_replace(data, (size_t)size_bytes);
    return none();
}

static bool read_figures(Gmd__TorchGpu *out, gmd_py_object *arguments)
{
    int ordinal;
    int is_expandable;

    gmd__torch_gpu__init(out);
    if (!gmd_py.PyArg_ParseTuple(arguments, "iKKKKLp", &ordinal, &out->tensor_bytes,
                                 &out->cache_bytes, &out->fragment_bytes, &out->peak_tensor_bytes,
                                 &out->largest_free_bytes, &is_expandable))
        return false;
    out->gpu = gmd_gpus_known_id(ordinal);
    out->expandable = is_expandable;
    return true;
}

METHOD(set_figures)
{
    Gmd__TorchGpu figures;
    if (!read_figures(&figures, arguments))
        return NULL;
    if (figures.gpu)
        gmd_figures_set(&figures);
    return none();
}

METHOD(publish)
{
    const char *version;
    const char *lines_reason;
    int has_lines;

    if (!gmd_py.PyArg_ParseTuple(arguments, "ssp", &version, &lines_reason, &has_lines))
        return NULL;
    gmd_figures_publish(version, lines_reason, has_lines);
    return none();
}

METHOD(leave_alone)
{
    const char *reason;
    if (!gmd_py.PyArg_ParseTuple(arguments, "y", &reason))
        return NULL;
    gmd_figures_leave_alone(reason);
    return none();
}

static void post_oom(Gmd__TorchOom *oom)
{
    /* The allocator refused by itself, so the driver has seen no failure. */
    if (oom->by_fraction)
        gmd_oom_report(oom->held->gpu, GMD__KIND__KIND_ALLOCATION, gmd_stacks_capture(),
                       oom->requested_bytes, (struct gmd_oom_cause){true, oom->total_bytes});
    gmd_oom_post_burst();
    oom->time_ns = gmd_host_now_ns();
    gmd_mailbox_post(&GMD_REPORT(TORCH_OOM, torch_oom, oom));
}

METHOD(report_oom)
{
    Gmd__TorchOom oom = GMD__TORCH_OOM__INIT;
    Gmd__TorchGpu held;
    int ordinal;

    if (!gmd_py.PyArg_ParseTuple(arguments, "iKKKLpp", &ordinal, &oom.requested_bytes,
                                 &oom.total_bytes, &oom.free_bytes, &oom.private_free_bytes,
                                 &oom.has_lines, &oom.by_fraction))
        return NULL;
    if (!gmd_figures_get(&held, gmd_gpus_known_id(ordinal)))
        return none();

    oom.held = &held;
    void *thread = gmd_py.PyEval_SaveThread();
    post_oom(&oom);
    gmd_py.PyEval_RestoreThread(thread);
    return none();
}

METHOD(stop)
{
    void *thread = gmd_py.PyEval_SaveThread();
    stop_thread(gmd_now_ns() + STOP_WAIT_NS);
    gmd_py.PyEval_RestoreThread(thread);
    return none();
}

#define ROW(name)                                                                                  \
    {                                                                                              \
#name, name, GMD_PY_METH_VARARGS, NULL                                                     \
    }

gmd_py_object *gmd_bridge_new(void)
{
    static struct gmd_py_method methods[] = {
        ROW(is_traced),   ROW(ordinals), ROW(define_text), ROW(define_stack), ROW(set_tensors),
        ROW(set_figures), ROW(publish),  ROW(leave_alone), ROW(report_oom),   ROW(stop),
    };
    gmd_py_object *bridge = gmd_py.Py_BuildValue("{}");

    for (size_t i = 0; bridge && i < GMD_COUNT(methods); i++) {
        gmd_py_object *function = gmd_py.PyCFunction_NewEx(&methods[i], NULL, NULL);
        if (!function || gmd_py.PyDict_SetItemString(bridge, methods[i].name, function) < 0) {
            gmd_py.Py_DecRef(bridge);
            bridge = NULL;
        }
        gmd_py.Py_DecRef(function);
    }
    return bridge;
}
