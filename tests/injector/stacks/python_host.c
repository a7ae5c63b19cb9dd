/* python_host PROBE LIBPYTHON ARGUMENT...: loads Python after the stack code has started. */
#include <dlfcn.h>
#include <err.h>
#include <stddef.h>

static void *find(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    void *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol)
        errx(1, "%s", dlerror());
    return symbol;
}

int main(int n_arguments, char **arguments)
{
    void (*init)(void);
    int (*python_main)(int n_arguments, char **arguments);
    if (n_arguments < 4)
        errx(2, "too few arguments");

    *(void **)&init = find(arguments[1], "probe_init");
    init();
    *(void **)&python_main = find(arguments[2], "Py_BytesMain");
    return python_main(n_arguments - 3, arguments + 3);
}
