/* Reads CUDA_VISIBLE_DEVICES, without starting CUDA. */
#ifndef GMD_VISIBLE_GPUS_H
#define GMD_VISIBLE_GPUS_H

/*
 * The number that CUDA's device would have without that list, or -1 if the list is too short. A GPU
 * that is listed by UUID has its place in all, which is NVIDIA_VISIBLE_DEVICES, or else its
 * ordinal.
 */
int gmd_visible_gpu_number(const char *visible, const char *all, int ordinal);

#endif
