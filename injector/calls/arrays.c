/* Arrays and mipmaps. The driver tells no size, so it is worked out from the descriptor. */
#include "common/common.h"
#include "injector/calls/admit.h"
#include "injector/calls/call.h"
#include "injector/queries/owner.h"

/* Ranges of CUarray_format, by number, as older headers lack the newer names. */
static const struct format {
    unsigned first;
    unsigned last;
    unsigned bits; /* Of one texel, or of one channel if per_channel. */
    bool per_channel;
    unsigned tile; /* Compressed formats store squares of this side. */
} formats[] = {
    {0x01, 0x01, 8, true, 1},   {0x02, 0x02, 16, true, 1},  {0x03, 0x03, 32, true, 1},
    {0x08, 0x08, 8, true, 1},   {0x09, 0x09, 16, true, 1},  {0x0a, 0x0a, 32, true, 1},
    {0x10, 0x10, 16, true, 1},  {0x20, 0x20, 32, true, 1},  {0x50, 0x50, 32, false, 1},
    {0x91, 0x92, 4, false, 4},  {0x93, 0x96, 8, false, 4},  {0x97, 0x98, 4, false, 4},
    {0x99, 0x9e, 8, false, 4},  {0x9f, 0xa1, 24, false, 1}, {0xa2, 0xa2, 16, false, 1},
    {0xa3, 0xa4, 32, false, 1}, {0xa5, 0xa5, 16, false, 1}, {0xa6, 0xa9, 32, false, 1},
    {0xb0, 0xb0, 12, false, 1}, {0xb1, 0xb1, 64, false, 1}, {0xb2, 0xb2, 24, false, 1},
    {0xb3, 0xb3, 48, false, 1}, {0xb4, 0xb4, 24, false, 1}, {0xb5, 0xb5, 48, false, 1},
    {0xc0, 0xc2, 8, true, 1},   {0xc3, 0xc5, 16, true, 1},  {0xc6, 0xc8, 8, true, 1},
    {0xc9, 0xcb, 16, true, 1},
};

static const struct format *find_format(CUarray_format number)
{
    for (size_t i = 0; i < GMD_COUNT(formats); i++)
        if (number >= formats[i].first && number <= formats[i].last)
            return &formats[i];
    return NULL;
}

static uint64_t round_up(uint64_t value, unsigned step)
{
    return (value + step - 1) / step * step;
}

static uint64_t count_bytes(const CUDA_ARRAY3D_DESCRIPTOR *array, const struct format *format,
                            unsigned n_levels)
{
    uint64_t texel_bits = (uint64_t)format->bits * (format->per_channel ? array->NumChannels : 1);
    bool has_layers = array->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t width = GMD_MAX(array->Width, 1);
    uint64_t height = GMD_MAX(array->Height, 1);
    uint64_t depth = GMD_MAX(array->Depth, 1);
    uint64_t bits = 0;

    /* The driver clamps the number of levels in the same way. */
    for (unsigned level = 1;; level++) {
        bits += round_up(width, format->tile) * round_up(height, format->tile) * depth * texel_bits;
        if (level >= n_levels || (width == 1 && height == 1 && (has_layers || depth == 1)))
            return bits / 8;
        width = GMD_MAX(width / 2, 1);
        height = GMD_MAX(height / 2, 1);
        depth = has_layers ? depth : GMD_MAX(depth / 2, 1);
    }
}

/* These get their memory from virtual memory handles, which are counted. */
static bool has_no_memory(const CUDA_ARRAY3D_DESCRIPTOR *array)
{
    return array->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING);
}

static CUDA_ARRAY3D_DESCRIPTOR deepen(const CUDA_ARRAY_DESCRIPTOR *flat)
{
    return (CUDA_ARRAY3D_DESCRIPTOR){.Width = flat->Width,
                                     .Height = flat->Height,
                                     .Format = flat->Format,
                                     .NumChannels = flat->NumChannels};
}

static void admit(struct gmd_call *call, const CUDA_ARRAY3D_DESCRIPTOR *array, unsigned n_levels)
{
    const struct format *format = array ? find_format(array->Format) : NULL;
    if (format && !has_no_memory(array))
        gmd_admit(call, gmd_current_owner().gpu, count_bytes(array, format, n_levels));
}

static void admit_array(struct gmd_call *call)
{
    const cuArrayCreate_v2_params *params = call->params;
    if (!params->pAllocateArray)
        return;

    CUDA_ARRAY3D_DESCRIPTOR array = deepen(params->pAllocateArray);
    admit(call, &array, 1);
}

static void admit_array_3d(struct gmd_call *call)
{
    const cuArray3DCreate_v2_params *params = call->params;
    admit(call, params->pAllocateArray, 1);
}

static void admit_mipmap(struct gmd_call *call)
{
    const cuMipmappedArrayCreate_params *params = call->params;
    admit(call, params->pMipmappedArrayDesc, params->numMipmapLevels);
}

static void allocate(const struct gmd_call *call, const void *handle,
                     const CUDA_ARRAY3D_DESCRIPTOR *array, unsigned n_levels)
{
    if (has_no_memory(array))
        return;

    const struct format *format = find_format(array->Format);
    if (format)
        gmd_call_allocate(call, GMD_TABLE_OBJECT, GMD__KIND__KIND_ARRAY, (uintptr_t)handle,
                          count_bytes(array, format, n_levels));
    else if (call->result == CUDA_SUCCESS)
        gmd_ledger_mark_incomplete("an array has a format whose size is not known");
}

static void after_array_create(struct gmd_call *call)
{
    const cuArrayCreate_v2_params *params = call->params;
    if (!gmd_call_asked_for_memory(call))
        return;

    CUDA_ARRAY3D_DESCRIPTOR array = deepen(params->pAllocateArray);
    allocate(call, call->result ? NULL : *params->pHandle, &array, 1);
}

static void after_array_3d_create(struct gmd_call *call)
{
    const cuArray3DCreate_v2_params *params = call->params;
    if (gmd_call_asked_for_memory(call))
        allocate(call, call->result ? NULL : *params->pHandle, params->pAllocateArray, 1);
}

static void after_mipmap_create(struct gmd_call *call)
{
    const cuMipmappedArrayCreate_params *params = call->params;
    if (gmd_call_asked_for_memory(call))
        allocate(call, call->result ? NULL : *params->pHandle, params->pMipmappedArrayDesc,
                 params->numMipmapLevels);
}

const struct gmd_handler gmd_handler_array_create = {
    .flags = GMD_ALLOCATES, .admit = admit_array, .after = after_array_create};
const struct gmd_handler gmd_handler_array_3d_create = {
    .flags = GMD_ALLOCATES, .admit = admit_array_3d, .after = after_array_3d_create};
const struct gmd_handler gmd_handler_mipmap_create = {
    .flags = GMD_ALLOCATES, .admit = admit_mipmap, .after = after_mipmap_create};
