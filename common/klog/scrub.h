/* Makes kernel log lines fit to leave the site: no user's name, uid, path or command. */
#pragma once

#include "base/base.h"

/* A printable copy of the message without its process, which the caller frees. NULL unless it is a
 * known message of the hardware, a driver or a filesystem. */
char *log_scrub(const char *message);

/* Where the driver's text resumes after an Xid's ", name=app". A name can hold ", " itself, so that
 * is the last one that a name could reach. */
const char *log_skip_xid_name(const char *field);
