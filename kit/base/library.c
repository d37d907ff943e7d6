#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

void kit_library_load(const char *file, const char *package, const char *const *names, void *calls,
                      besra_error *problem) {
    void *library = dlopen(file, RTLD_LAZY);
    for (size_t i = 0; library && names[i]; i++) {
        void *call = dlsym(library, names[i]);
        if (!call) library = NULL;
        memcpy((char *)calls + i * sizeof call, &call, sizeof call);
    }
    if (!library)
        besra_error_write(problem, "needs %s, which did not load (%s); install %s", file, dlerror(),
                          package);
}
