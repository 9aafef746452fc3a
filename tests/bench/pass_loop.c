/* pass-loop CONFIG PASSES: runs the daemon's checks on this machine back to back, on a clock that
 * moves one interval for each. Prints the anonymous memory in kB after a tenth, and at the end. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "health/checks/list.h"
#include "health/debounce.h"
#include "procfs/procfile.h"

#define PASSES_BETWEEN_COSTLY 8

static void print_memory(void)
{
    auto_buf struct buf status = {0};
    int64_t bytes = 0;
    file_read(AT_FDCWD, "/proc/self/smaps_rollup", MB, &status);
    procfile_number(buf_text(&status), "Anonymous", &bytes);
    dprintf(STDOUT_FILENO, "%lld\n", (long long)(bytes / KB));
}

int main(int argc, char **argv)
{
    static struct debounced_result results[MAX_CHECKS];
    static struct check_state history;
    static struct config config;
    auto_buf struct buf error = {0};
    int64_t passes;
    if (argc != 3 || text_parse_number(argv[2], &passes) < 0 ||
        config_load(&config, argv[1], &error) < 0) {
        fprintf(stderr, "usage: pass-loop CONFIG PASSES\n%s\n", buf_text(&error));
        return 2;
    }
    for (int64_t i = 1; i <= passes; i++) {
        struct check_pass pass = {
            .config = &config, .state = &history, .now = i * config.check_interval};
        check_pass_open(&pass, "/", "/");
        for (size_t row = 0; row < check_count; row++) {
            struct check_result result;
            /* The kernel log is a stream, and no part of a pass. */
            if (checks[row]->schedule == CHECK_ON_EVENT ||
                (checks[row]->schedule == CHECK_COSTLY && i % PASSES_BETWEEN_COSTLY))
                continue;
            check_run(checks[row], &pass, &result);
            debounce_update(&results[row], &result);
        }
        check_pass_close(&pass);
        /* On this clock a child would be late before it had begun. */
        for (int waits = 0; waits < 1000 && probes_are_open(history.probes); waits++)
            usleep(20);
        if (i == passes / 10 || i == passes)
            print_memory();
    }
    check_state_free(&history);
    return 0;
}
