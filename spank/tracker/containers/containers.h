/* Brings the trackers into containers, from inside the runtime's own process.
 *
 * A loader complains of a preload that it cannot open, and exits if the C library is too old for
 * it. So the tracker is always taken out of a runtime's environment. It is put back only inside the
 * container, once the image's own loader has resolved it there.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* What a container needs from outside. */
struct exports {
    const char *libraries;   /* the folder of the trackers */
    char sockets[PATH_MAX];  /* a folder, so that a restarted daemon's socket is seen too */
    const char *socket_name; /* of the user socket in it */
};

/* Call as the tracker is loaded, with the constructor's arguments. May execute the program anew. */
void containers_start(int argc, char **argv);

/* Executes Apptainer anew with the options that bring the trackers in. Returns if they could make
 * it fail or warn. */
void apptainer_restart(const struct exports *exports, int argc, char **argv);

/* Makes ch-run mount the exports and set the variables, once it has entered the image. `exports`
 * must last until then. */
void charliecloud_attach(const struct exports *exports);
