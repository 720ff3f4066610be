/* Deals the ranks of one machine out to $MADE_UP_NODES nodes, in the eyes of colltune's shared
 * object alone. Its messages between them then go through the library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int gethostname(char *name, size_t length) {
    int (*real)(char *, size_t) = dlsym(RTLD_NEXT, "gethostname");
    const char *nodes = getenv("MADE_UP_NODES"), *rank = getenv("PMI_RANK");
    Dl_info caller;
    if (!rank) rank = getenv("PMIX_RANK");
    if (!nodes || !rank || !dladdr(__builtin_return_address(0), &caller) || !strstr(caller.dli_fname, "libcolltune"))
        return real(name, length);
    snprintf(name, length, "node%d", atoi(rank) % atoi(nodes));
    return 0;
}
