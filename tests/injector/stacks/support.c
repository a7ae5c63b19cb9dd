#include "tests/injector/stacks/support.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char folder[] = "/tmp/gmd-stacks-XXXXXX";

struct sample sample_open(const char *path)
{
    struct sample sample = {.library = dlopen(path, RTLD_NOW)};
    struct link_map *map;

    assert_non_null(sample.library);
    assert_int_equal(dlinfo(sample.library, RTLD_DI_LINKMAP, &map), 0);
    sample.bias = map->l_addr;
    *(void **)&sample.run = dlsym(sample.library, "sample_run");
    *(void **)&sample.run_aligned = dlsym(sample.library, "sample_run_aligned");
    *(void **)&sample.run_oddly = dlsym(sample.library, "sample_run_oddly");
    *(void **)&sample.recurse = dlsym(sample.library, "sample_recurse");
    sample.lines = dlsym(sample.library, "sample_lines");
    return sample;
}

int enter_scratch_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

int leave_scratch_folder(void **state)
{
    (void)state;
    DIR *entries = opendir(folder);
    if (!entries)
        return -1;
    for (struct dirent *entry; (entry = readdir(entries));)
        unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
    return rmdir(folder);
}

void write_file(const char *path, const void *data, size_t size_bytes)
{
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    assert_int_equal(write(fd, data, size_bytes), size_bytes);
    close(fd);
}

void copy_file(const char *from, const char *to)
{
    int fd = open(from, O_RDONLY | O_CLOEXEC);
    size_t size_bytes = (size_t)lseek(fd, 0, SEEK_END);
    void *data = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);

    assert_true(data != MAP_FAILED);
    write_file(to, data, size_bytes);
    munmap(data, size_bytes);
    close(fd);
}

size_t count_descriptors(void)
{
    size_t n_entries = 0;
    DIR *entries = opendir("/proc/self/fd");

    while (entries && readdir(entries))
        n_entries++;
    if (entries)
        closedir(entries);
    return n_entries;
}
