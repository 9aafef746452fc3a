/* The reply to POST /v1/pass. */
#pragma once

#include "proto/reply.h"

/* A token for the web page. */
struct pass_reply {
    char *pass, *user, *fingerprint;
    bool site_certificate;
    int64_t expires;
    char *url; /* added by the command */
};
DECLARE_TABLE(pass_reply)
