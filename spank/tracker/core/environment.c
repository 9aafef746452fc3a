/* Keeps LD_PRELOAD from harming programs that object to it: containers and AddressSanitizer. */
#include <link.h>

#include "../containers/containers.h"
#include "core.h"

#pragma weak _r_debug /* musl has none */

static struct link_map *unnamed; /* the tracker's entry in the loader's list, while it is blank */
static char *own_name, blank[1];

/* AddressSanitizer's shared runtime exits unless it is the first named library in the loader's
 * list. It calls the two hooks below before that test, and the name is blank until our constructor
 * runs. A program may define either hook itself. */
static const char *hide_from_asan(void)
{
    for (struct link_map *map = &_r_debug && !own_name ? _r_debug.r_map : NULL; map;
         map = map->l_next) {
        if (map->l_ld == _DYNAMIC) {
            unnamed = map;
            own_name = map->l_name;
            map->l_name = blank;
        }
    }
    return "";
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the sanitizers' own names */
EXPORT const char *__asan_default_options(void) __attribute__((alias("hide_from_asan")));
EXPORT const char *__lsan_default_options(void) __attribute__((alias("hide_from_asan")));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

__attribute__((constructor)) static void start(int argc, char **argv)
{
    if (unnamed)
        unnamed->l_name = own_name;
    own_name = blank; /* a later call of the hooks changes nothing */
    containers_start(argc, argv);
}
