/* Splits a shell script into its simple commands, and says which of them are sure to be reached.
 * Nothing is expanded or run. */
#pragma once

#include "base/hostlist.h"

/* One simple command. */
struct shell_command {
    struct names words; /* as written, with their quotes; no keywords or redirections */
    bool nested;        /* in a branch, a function or a subshell, or after "||" */
    bool follows;       /* after "&&" */
    bool tested;        /* before "&&" or "||" */
    bool detached;      /* before "|" or "&", so that its status is lost */
};

/* A script's commands in order, and the names of the functions that it defines. */
struct shell_script {
    struct shell_command *at;
    size_t count;
    struct names functions;
};

/* Appends the text's commands and functions to `script`. */
void shell_read(const char *text, struct shell_script *script);

/* Frees what shell_read has allocated. */
void shell_free(struct shell_script *script);
