/* More rows for the table in names.c: the calls that tell what a process shares. */
CALL(cuCtxEnablePeerAccess), CALL(cuImportExternalMemory), CALL(cuIpcGetMemHandle),
    CALL(cuIpcOpenMemHandle_v2), CALL(cuMemAllocManaged), CALL(cuMemExportToShareableHandle),
    CALL(cuMemHostRegister_v2), CALL(cuMemImportFromShareableHandle),
    CALL(cuMemPoolExportToShareableHandle), CALL(cuMemPoolImportFromShareableHandle),
    CALL(cuMemPoolSetAccess), CALL(cuMemSetAccess),
