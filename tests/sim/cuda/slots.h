/* As in the real driver, each export calls its body through a pointer of its own in writable data.
 */
#ifndef GMD_SIM_SLOTS_H
#define GMD_SIM_SLOTS_H

#include <stdbool.h>

#define SIM_N_SLOTS 1024

/* By callback id. */
extern void *sim_slots[SIM_N_SLOTS];
extern bool sim_slot_is_bypassed[SIM_N_SLOTS];

void sim_slots_add(unsigned id, const char *name, void *export, void *body);

/* Before the injector is loaded. */
void sim_slots_apply_faults(void);

#ifdef __x86_64__
/* In assembly, so that the instructions are the same whatever the compiler and its sanitizers. */
#define SIM_STUB(name, id, body, signature)                                                        \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wunused-parameter\"")        \
        __attribute__((naked, no_sanitize("address", "thread"))) CUresult name signature           \
    {                                                                                              \
        __asm__("cmpb $0, sim_slot_is_bypassed+%c0(%%rip)\n"                                       \
                "jne " #body "\n"                                                                  \
                "push %%rbp\n"                                                                     \
                ".cfi_def_cfa_offset 16\n"                                                         \
                ".cfi_offset rbp, -16\n"                                                           \
                "mov %%rsp, %%rbp\n"                                                               \
                ".cfi_def_cfa_register rbp\n"                                                      \
                ".irp offset, 72, 64, 56, 48, 40, 32, 24, 16\n"                                    \
                "push \\offset(%%rbp)\n"                                                           \
                ".endr\n"                                                                          \
                "call *sim_slots+8*%c0(%%rip)\n"                                                   \
                "leave\n"                                                                          \
                ".cfi_def_cfa rsp, 8\n"                                                            \
                "ret\n"                                                                            \
                :                                                                                  \
                : "i"(id));                                                                        \
    }                                                                                              \
    _Pragma("GCC diagnostic pop")
#else
#define SIM_STUB(name, id, body, signature) CUresult name signature __attribute__((alias(#body)));
#endif

#endif
