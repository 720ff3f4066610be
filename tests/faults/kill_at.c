/* Preloaded, this kills the process just before its KILL_AT-th change to a folder's names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/types.h>

static void count(void) {
    static int changes;
    if (++changes == atoi(getenv("KILL_AT"))) raise(SIGKILL);
}

#define COUNTED(name, parameters, ...) \
    int name parameters { \
        count(); \
        return ((int(*) parameters)dlsym(RTLD_NEXT, #name))(__VA_ARGS__); \
    }

COUNTED(mkdir, (const char *path, mode_t mode), path, mode)
COUNTED(rename, (const char *from, const char *to), from, to)
COUNTED(symlink, (const char *target, const char *path), target, path)
COUNTED(unlink, (const char *path), path)
