/*
 * Where each CPython keeps what a stack needs, in bytes from the start of its structures. These
 * are for 64-bit release builds; tests/injector/stacks checks them against the real headers.
 */
#ifndef GMD_INJECTOR_STACKS_PYTHON_LAYOUT_H
#define GMD_INJECTOR_STACKS_PYTHON_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

/* The same in every supported version. Add the layout's object_shift. */
enum {
    GMD_PYTHON_OBJECT_TYPE = 8,
    GMD_PYTHON_OBJECT_LENGTH = 16, /* Of bytes and of str. */
    GMD_PYTHON_TYPE_NAME = 24,
    GMD_PYTHON_BYTES_DATA = 32,
    GMD_PYTHON_STR_STATE = 32,
};

enum {
    GMD_PYTHON_COPIES_ENTRIES = 8,    /* In a code object's array of bytecode copies. */
    GMD_PYTHON_FRAME_BYTES = 104,     /* No field that is read ends later. */
    GMD_PYTHON_OWNER_GENERATOR = 1,   /* A value of a frame's owner. */
    GMD_PYTHON_OWNER_FIRST_ENTRY = 3, /* From this value on, the frame marks a call from C. */
};

struct gmd_python_layout {
    uint8_t minor;
    uint8_t last_minor;    /* 0 unless later versions have this layout too. */
    uint8_t object_shift;  /* How much longer an object's header is in a free-threaded build. */
    uint8_t thread_frame;  /* 3.10, and from 3.13. */
    uint8_t thread_cframe; /* Up to 3.12. */
    uint8_t cframe_frame;
    uint8_t cframe_previous;
    uint8_t frame_previous;
    uint8_t frame_code;
    uint8_t frame_instruction; /* An index in 3.10, then a pointer. */
    uint8_t frame_is_entry;    /* 3.11. */
    uint8_t frame_owner;
    uint8_t frame_copy; /* Free-threaded from 3.14: which copy of the bytecode it runs. */
    uint8_t code_file;
    uint8_t code_name;
    uint8_t code_first_line;
    uint8_t code_version; /* From 3.12: a number that no other code object has had, or 0. */
    uint8_t code_line_table;
    uint8_t code_first_traceable;
    uint8_t code_instructions;
    uint8_t code_copies;
    uint8_t str_state_shift; /* In bits: how much later a str's flags begin. */
    uint8_t str_ascii_data;
    uint8_t str_data; /* The characters of a compact string, else a pointer to them. */
};

/* The layout of CPython 3.minor, or NULL. */
const struct gmd_python_layout *gmd_python_layout(unsigned long minor, bool is_free_threaded);

#endif
