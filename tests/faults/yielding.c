/* Makes a rank of Debian's MPICH give its core away while it waits, so that programs with more
 * ranks than cores do not lose a time slice on each message. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*real)(void *);
    if (!real) real = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
    unsigned events = real(worker);
    if (!events) sched_yield();
    return events;
}
