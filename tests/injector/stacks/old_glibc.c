/* With PROBE_OLD_GLIBC set, hides _dl_find_object from the stack code, through the linker's --wrap.
 */
#include <stdlib.h>

void *real_dlvsym(void *library, const char *name, const char *version) __asm__("__real_dlvsym");
void *wrap_dlvsym(void *library, const char *name, const char *version) __asm__("__wrap_dlvsym");

void *wrap_dlvsym(void *library, const char *name, const char *version)
{
    return getenv("PROBE_OLD_GLIBC") ? NULL : real_dlvsym(library, name, version);
}
