/*
 * Triton's profiler, Proton, opens a copy of CUPTI that comes with Triton, and the driver serves
 * only one copy. TRITON_CUPTI_LIB_PATH can point it to a folder whose libcupti.so is empty and
 * depends on the copy in use, which makes it a guest like any other.
 */
#ifndef GMD_INJECTOR_CUPTI_PROTON_H
#define GMD_INJECTOR_CUPTI_PROTON_H

/* Sets that variable in a Python process, unless it is set already. */
void gmd_proton_invite(void);

#endif
