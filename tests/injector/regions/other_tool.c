/* Another NVTX tool, which a user preloads. Its pushes return 42. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

__attribute__((visibility("default"))) int
InitializeInjectionNvtx2Preinject(NvtxGetExportTableFunc_t get_table);

static int push(const char *name)
{
    (void)name;
    return 42;
}

int InitializeInjectionNvtx2Preinject(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned n_functions;

    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &n_functions);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    return 1;
}
