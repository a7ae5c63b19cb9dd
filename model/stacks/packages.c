#include "model/stacks/packages.h"

#include <string.h>

#include "common/common.h"
#include "model/stacks/libraries.h"

/* An editable install leaves these in the folder src of their checkout. */
static const char *const trainers[] = {"transformers/", "accelerate/", "peft/",
                                       "trl/",          "diffusers/",  "lightning/"};

static const char *const frameworks[] = {"torch/", "cupy/", "cupy_backends/", "jax/", "jaxlib/"};
/* The start of a library's path that shows where its framework is installed. */
static const char *const landmarks[] = {"/torch/lib/lib", "/cupy/cuda/memory.", "/jaxlib/lib"};

static bool is_one_of(const char *package, const char *const *names, size_t n_names)
{
    for (size_t i = 0; i < n_names; i++)
        if (gmd_starts_with(package, names[i]))
            return true;
    return false;
}

static bool is_trainer(const char *package)
{
    return is_one_of(package, trainers, GMD_COUNT(trainers));
}

static const char *find_landmark(const char *path)
{
    const char *found = NULL;

    for (size_t i = 0; path && !found && i < GMD_COUNT(landmarks); i++)
        found = strstr(path, landmarks[i]);
    return found;
}

static const char *after(const char *path, const char *part)
{
    const char *found = strstr(path, part);
    return found ? found + strlen(part) : NULL;
}

static const char *within_site(const char *path)
{
    const char *package = after(path, "/site-packages/");
    return package ? package : after(path, "/dist-packages/");
}

static const char *within_root(const struct gmd_package_root *root, const char *path)
{
    return root->path && strncmp(path, root->path, root->path_bytes) == 0 ? path + root->path_bytes
                                                                          : NULL;
}

static bool holds_script(const struct gmd_package_root *root, const struct gmd_proc *proc)
{
    for (size_t i = 0; i < proc->defined.frames.n; i++) {
        const struct gmd_proc_frame *frame = &proc->defined.frames.items[i];
        const char *function = frame->function ? gmd_proc_text(proc, frame->function) : NULL;
        const char *file = function ? gmd_proc_text(proc, frame->file) : NULL;
        if (file && strcmp(function, "<module>") == 0 && within_root(root, file))
            return true;
    }
    return false;
}

struct gmd_package_root gmd_package_root_find(const struct gmd_proc *proc)
{
    struct gmd_package_root root = {0};

    for (size_t i = 0; !root.path && i < proc->defined.modules.n; i++) {
        const char *path = proc->defined.modules.items[i].path;
        const char *mark = find_landmark(path);
        if (mark && !within_site(path))
            root = (struct gmd_package_root){.path = path, .path_bytes = (size_t)(mark + 1 - path)};
    }
    root.holds_script = root.path && holds_script(&root, proc);
    return root;
}

const char *gmd_package_path(const struct gmd_package_root *root, const char *path)
{
    const char *package = path ? within_site(path) : NULL;
    if (package || !path)
        return package;

    /* The root of a file system holds far more than packages. */
    bool has_only_packages = !root->holds_script && root->path_bytes > 1;
    package = within_root(root, path);
    if (package && (has_only_packages || is_one_of(package, frameworks, GMD_COUNT(frameworks)) ||
                    is_trainer(package)))
        return package;

    package = after(path, "/src/");
    while (package && !is_trainer(package))
        package = after(package - 1, "/src/");
    return package;
}
