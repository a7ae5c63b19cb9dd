#include "injector/allocators/torch/interpreter.h"

#include "injector/allocators/torch/bridge.h"
#include "injector/allocators/torch/figures.h"
#include "injector/base/base.h"

/* All under the GIL. */
static enum {
    NOT_STARTED,
    STARTING,
    STARTED,
    FAILED,
} stage;
static gmd_py_object *look_function;
static bool keeps_state;
static int kept_state;

/* Returns a new reference to what the source's start() returns, or NULL with an exception set. */
static gmd_py_object *run_source(void)
{
    gmd_py_object *builtins = gmd_py.PyImport_ImportModule("builtins");
    gmd_py_object *globals =
        builtins ? gmd_py.Py_BuildValue("{sOss}", "__builtins__", builtins, "__name__", "gpumem")
                 : NULL;
    gmd_py_object *bridge = globals ? gmd_bridge_new() : NULL;
    gmd_py_object *code =
        bridge ? gmd_py.Py_CompileString(gmd_torch_watcher_source, "<gpumem>", GMD_PY_FILE_INPUT)
               : NULL;
    gmd_py_object *done = code ? gmd_py.PyEval_EvalCode(code, globals, globals) : NULL;
    gmd_py_object *start = done ? gmd_py.PyDict_GetItemString(globals, "start") : NULL;
    gmd_py_object *look =
        start ? gmd_py.PyObject_CallFunction(start, "Oi", bridge, (int)gmd_host.stacks) : NULL;

    gmd_py.Py_DecRef(done);
    gmd_py.Py_DecRef(code);
    gmd_py.Py_DecRef(bridge);
    gmd_py.Py_DecRef(globals);
    gmd_py.Py_DecRef(builtins);
    return look;
}

static void give_up(const char *reason)
{
    gmd_py.PyErr_Clear();
    stage = FAILED;
    gmd_figures_leave_alone(reason);
}

/* Returns -1 with the exception set if Ctrl-C or a signal handler's exit came in between. */
static int start_once(void *unused)
{
    (void)unused;
    if (stage != NOT_STARTED || !gmd_host_is_claimed())
        return 0;

    stage = STARTING;
    look_function = run_source();
    if (look_function) {
        stage = STARTED;
    } else if (gmd_py.PyErr_ExceptionMatches(*gmd_py.PyExc_Exception)) {
        give_up("its Python is too old, or refuses to run our module");
    } else {
        stage = NOT_STARTED;
        return -1;
    }
    return 0;
}

const char *gmd_interpreter_invite(void)
{
    if (!gmd_python_api_init() || !gmd_py.Py_IsInitialized())
        return "it is not a Python program";

    /* If the queue is full, or the main thread is waiting, the first look does it. */
    gmd_py.Py_AddPendingCall(start_once, NULL);
    return NULL;
}

bool gmd_interpreter_is_running(void)
{
    return gmd_py.Py_IsInitialized();
}

/*
 * The thread keeps its state between looks. Making one takes a lock without the GIL, and up to
 * Python 3.11 a child that is forked at that moment waits for the lock for ever.
 */
int gmd_interpreter_enter(void)
{
    int entered = gmd_py.PyGILState_Ensure();

    if (!keeps_state)
        kept_state = gmd_py.PyGILState_Ensure();
    keeps_state = true;
    return entered;
}

void gmd_interpreter_leave(int entered, bool is_for_good)
{
    if (is_for_good) {
        gmd_py.PyGILState_Release(kept_state);
        keeps_state = false;
    }
    gmd_py.PyGILState_Release(entered);
}

int64_t gmd_interpreter_look(bool is_asked)
{
    if (start_once(NULL) < 0)
        gmd_py.PyErr_Clear();
    if (stage != STARTED)
        return stage == FAILED ? -1 : 0;

    gmd_py_object *pause = gmd_py.PyObject_CallFunction(look_function, "i", (int)is_asked);
    if (!pause) {
        give_up("our module failed in its interpreter");
        return -1;
    }
    double seconds = gmd_py.PyFloat_AsDouble(pause);
    gmd_py.Py_DecRef(pause);
    return (int64_t)(seconds * (double)GMD_SECOND);
}
