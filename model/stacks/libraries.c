#include "model/stacks/libraries.h"

#include <string.h>

#include "common/common.h"
#include "model/allocators/allocators.h"

struct rule {
    const char *pattern;
    struct gmd_code_owner owner;
};

/* By the start of the file's name. The first match counts. */
static const struct rule files[] = {
    {"libgpumem.", {GMD_CODE_TRACER, NULL, false}},
    {"libcupti.", {GMD_CODE_TRACER, NULL, false}},
    {"libcuda.", {GMD_CODE_DRIVER, NULL, false}},
    {"libcudart.", {GMD_CODE_DRIVER, NULL, false}},
    {"libcudart-", {GMD_CODE_DRIVER, NULL, false}},
    {"libnvidia-", {GMD_CODE_DRIVER, NULL, false}},
    {"libc.so", {GMD_CODE_SYSTEM, NULL, false}},
    {"libc-2.", {GMD_CODE_SYSTEM, NULL, false}},
    {"ld-linux", {GMD_CODE_SYSTEM, NULL, false}},
    {"ld-2.", {GMD_CODE_SYSTEM, NULL, false}},
    {"libpthread", {GMD_CODE_SYSTEM, NULL, false}},
    {"libstdc++.", {GMD_CODE_SYSTEM, NULL, false}},
    {"libgcc_s.", {GMD_CODE_SYSTEM, NULL, false}},
    {"libgomp", {GMD_CODE_SYSTEM, NULL, false}},
    {"libasan.", {GMD_CODE_SYSTEM, NULL, false}},
    {"libpython", {GMD_CODE_SYSTEM, NULL, false}},
    {"libffi", {GMD_CODE_SYSTEM, NULL, false}},
    {"_ctypes.", {GMD_CODE_SYSTEM, NULL, false}},
    {"_cffi_backend.", {GMD_CODE_SYSTEM, NULL, false}},
    {"libnccl", {GMD_CODE_FRAMEWORK, "NCCL", false}},
    {"libnvshmem", {GMD_CODE_FRAMEWORK, "NVSHMEM", false}},
    {"libcublas", {GMD_CODE_FRAMEWORK, "cuBLAS", false}},
    {"libcudnn", {GMD_CODE_FRAMEWORK, "cuDNN", false}},
    {"libcufft", {GMD_CODE_FRAMEWORK, "cuFFT", false}},
    {"libcufile", {GMD_CODE_FRAMEWORK, "cuFile", false}},
    {"libcurand", {GMD_CODE_FRAMEWORK, "cuRAND", false}},
    {"libcusolver", {GMD_CODE_FRAMEWORK, "cuSOLVER", false}},
    {"libcusparse", {GMD_CODE_FRAMEWORK, "cuSPARSE", false}},
    {"libcutensor", {GMD_CODE_FRAMEWORK, "cuTENSOR", false}},
    {"libnvinfer", {GMD_CODE_FRAMEWORK, "TensorRT", false}},
    {"libonnxruntime", {GMD_CODE_FRAMEWORK, "ONNX Runtime", true}},
    {"libtensorflow", {GMD_CODE_FRAMEWORK, "TensorFlow", true}},
    {"xla_", {GMD_CODE_FRAMEWORK, "XLA/JAX", true}},
    {"libkokkos", {GMD_CODE_FRAMEWORK, "Kokkos", false}},
    {"libtrilinos_kokkos", {GMD_CODE_FRAMEWORK, "Kokkos", false}},
    {"librmm", {GMD_CODE_FRAMEWORK, "RMM", true}},
};

/* By the start of the path within site-packages. */
static const struct rule packages[] = {
    {"jax/", {GMD_CODE_FRAMEWORK, "XLA/JAX", true}},
    {"jaxlib/", {GMD_CODE_FRAMEWORK, "XLA/JAX", true}},
    {"jax_", {GMD_CODE_FRAMEWORK, "XLA/JAX", true}},
    {"cupy", {GMD_CODE_FRAMEWORK, "CuPy", true}},
    {"tensorflow/", {GMD_CODE_FRAMEWORK, "TensorFlow", true}},
    {"triton/", {GMD_CODE_FRAMEWORK, "Triton", false}},
    {"numba", {GMD_CODE_FRAMEWORK, "Numba", false}},
    {"rmm/", {GMD_CODE_FRAMEWORK, "RMM", true}},
    {"pycuda/", {GMD_CODE_FRAMEWORK, "PyCUDA", false}},
    {"cuda/", {GMD_CODE_FRAMEWORK, "CUDA Python", false}},
};

/* By the start of the function's name, for what is linked into another file. */
static const struct rule functions[] = {
    {"nccl", {GMD_CODE_FRAMEWORK, "NCCL", false}},
    {"cublas", {GMD_CODE_FRAMEWORK, "cuBLAS", false}},
    {"cudnn", {GMD_CODE_FRAMEWORK, "cuDNN", false}},
    {"Kokkos::", {GMD_CODE_FRAMEWORK, "Kokkos", false}},
    {"__libc_start_", {GMD_CODE_SYSTEM, NULL, false}},
    {"_Py", {GMD_CODE_SYSTEM, NULL, false}},
};

static const char *const header_folders[] = {"/include/c++/", "/thrust/", "/cub/", "/cuda/std/"};

static const struct gmd_code_owner *match(const char *text, const struct rule *rules,
                                          size_t n_rules)
{
    for (size_t i = 0; text && i < n_rules; i++)
        if (gmd_starts_with(text, rules[i].pattern))
            return &rules[i].owner;
    return NULL;
}

const char *gmd_path_tail(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static struct gmd_code_owner ranked(enum gmd_code_rank rank)
{
    return (struct gmd_code_owner){.rank = rank};
}

/* Returns false if the code is in no package, and no allocator knows it. */
static bool find_installed(const struct gmd_model *model, const struct gmd_code_origin *code,
                           struct gmd_code_owner *out)
{
    for (size_t id = 0; id < GMD_N_ALLOCATORS; id++)
        if (model->allocators[id]->find_owner(code, out))
            return true;

    const struct gmd_code_owner *owner = match(code->package, packages, GMD_COUNT(packages));
    *out = owner ? *owner : ranked(GMD_CODE_PACKAGE);
    return code->package != NULL;
}

/* python, python3, python3.13t and the like. */
static bool is_interpreter(const char *name)
{
    if (!gmd_starts_with(name, "python"))
        return false;
    name += strlen("python");
    name += strspn(name, "0123456789.");
    return name[strspn(name, "dmt")] == '\0';
}

static struct gmd_code_owner module_owner(const struct gmd_model *model, const char *path,
                                          const char *package, const char *function)
{
    const char *name = gmd_path_tail(path);
    const struct gmd_code_owner *owner = match(name, files, GMD_COUNT(files));
    if (owner)
        return *owner;
    if (is_interpreter(name) || strstr(path, "/lib-dynload/"))
        return ranked(GMD_CODE_SYSTEM);

    struct gmd_code_origin code = {.library = name, .function = function, .package = package};
    struct gmd_code_owner installed;
    return find_installed(model, &code, &installed) ? installed : ranked(GMD_CODE_USER);
}

struct gmd_code_owner gmd_native_owner(const struct gmd_model *model, const char *module_path,
                                       const char *package, const char *function, const char *file)
{
    struct gmd_code_owner owner =
        module_owner(model, module_path ? module_path : "", package, function);
    if (owner.rank >= GMD_CODE_ALLOCATOR || !function)
        return owner;

    if (strcmp(function, "_start") == 0)
        return ranked(GMD_CODE_SYSTEM);
    /* With a source file, a name such as cublas_test is the user's own. */
    const struct gmd_code_owner *linked = match(function, functions, GMD_COUNT(functions));
    if (linked && (!file || owner.name || strstr(file, "Kokkos_")))
        return *linked;

    owner.caches |= owner.name && strstr(function, "Caching");
    for (size_t i = 0; file && owner.rank == GMD_CODE_USER && i < GMD_COUNT(header_folders); i++)
        if (strstr(file, header_folders[i]))
            owner.rank = GMD_CODE_FRAMEWORK;
    return owner;
}

struct gmd_code_owner gmd_python_owner(const struct gmd_model *model, const char *file,
                                       const char *package)
{
    if (!file)
        return ranked(GMD_CODE_PACKAGE);
    if (strcmp(file, "<gpumem>") == 0) /* The injector's own module. */
        return ranked(GMD_CODE_TRACER);

    struct gmd_code_origin code = {.script = file, .package = package};
    struct gmd_code_owner installed;
    if (find_installed(model, &code, &installed))
        return installed;
    if (gmd_starts_with(file, "<frozen ") || strstr(file, "/lib/python3") ||
        strstr(file, "/lib64/python3"))
        return ranked(GMD_CODE_FRAMEWORK);

    /* A package's launcher, such as bin/pytest, has no line worth showing. */
    const char *name = gmd_path_tail(file);
    size_t folder_bytes = strlen("/bin/");
    if ((size_t)(name - file) >= folder_bytes && gmd_starts_with(name - folder_bytes, "/bin/") &&
        !strchr(name, '.'))
        return ranked(GMD_CODE_FRAMEWORK);
    return ranked(GMD_CODE_USER);
}

bool gmd_is_runtime_entry(const char *function, const char *file)
{
    return function && !file && gmd_starts_with(function, "cuda") && function[4] >= 'A' &&
           function[4] <= 'Z' && !strchr(function, '(');
}

bool gmd_is_runtime_internal(const char *function)
{
    return function &&
           (gmd_starts_with(function, "libcudart_static_") || gmd_starts_with(function, "__cuda") ||
            gmd_starts_with(function, "cudart::"));
}
