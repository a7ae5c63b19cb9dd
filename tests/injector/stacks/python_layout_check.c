/* Built against one CPython's real headers. Prints each offset that the injector has wrong. */
#if __has_include(<Python.h>) /* Tools that read every source file have none. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include <stddef.h>

#include "injector/stacks/python_layout.h"

#define SAME(ours, theirs)                                                                         \
    if ((size_t)(ours) != (size_t)(theirs))                                                        \
    printf("%s is %zu, not %zu\n", #theirs, (size_t)(theirs), (size_t)(ours))
#define FIELD(ours, type, member) SAME(layout->ours, offsetof(type, member))
#define SHIFTED(ours, type, member) SAME((ours) + layout->object_shift, offsetof(type, member))

#ifdef Py_GIL_DISABLED
#define IS_FREE_THREADED 1
#else
#define IS_FREE_THREADED 0
#endif

static void check_frames(const struct gmd_python_layout *layout)
{
#if PY_MINOR_VERSION == 10
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(cframe_previous, CFrame, previous);
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
#else
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
    FIELD(code_instructions, PyCodeObject, co_code_adaptive);
    SAME(GMD_PYTHON_OWNER_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    SAME(GMD_PYTHON_OWNER_FIRST_ENTRY, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(cframe_previous, _PyCFrame, previous);
    FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    FIELD(thread_frame, PyThreadState, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 12
    FIELD(code_version, PyCodeObject, co_version);
#endif
#if IS_FREE_THREADED && PY_MINOR_VERSION >= 14
    FIELD(frame_copy, _PyInterpreterFrame, tlbc_index);
    FIELD(code_copies, PyCodeObject, co_tlbc);
    SAME(GMD_PYTHON_COPIES_ENTRIES, offsetof(_PyCodeArray, entries));
#endif
}

int main(void)
{
    const struct gmd_python_layout *layout = gmd_python_layout(PY_MINOR_VERSION, IS_FREE_THREADED);

    check_frames(layout);
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_name, PyCodeObject, co_name);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(code_line_table, PyCodeObject, co_linetable);
    FIELD(str_data, PyUnicodeObject, data);
    SAME(layout->str_data, sizeof(PyCompactUnicodeObject));
    SAME(layout->str_ascii_data, sizeof(PyASCIIObject));
    SHIFTED(GMD_PYTHON_OBJECT_TYPE, PyObject, ob_type);
    SHIFTED(GMD_PYTHON_OBJECT_LENGTH, PyVarObject, ob_size);
    SHIFTED(GMD_PYTHON_OBJECT_LENGTH, PyASCIIObject, length);
    SHIFTED(GMD_PYTHON_TYPE_NAME, PyTypeObject, tp_name);
    SHIFTED(GMD_PYTHON_BYTES_DATA, PyBytesObject, ob_sval);
    SHIFTED(GMD_PYTHON_STR_STATE, PyASCIIObject, state);

    PyASCIIObject str = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    uint16_t state;
    memcpy(&state, &str.state, sizeof(state));
    SAME(0x64 << layout->str_state_shift, state);
    return 0;
}
#endif
