/* rollcall watch: draws a letter for each rank's state, and a digit for its waiting. */
#include <sys/ioctl.h>

#include "cli/commands/commands.h"
#include "ipc/rank_env.h"
#include "job/waiting_map.h"
#include "proto/rank_letters.h"

#define WIDTH 64
#define LINES_IN_A_PIPE 32
#define REFRESH_SECONDS 1

/* If more than `lines` lines are needed, `fold` makes one symbol stand for several ranks. Marks
 * those that it draws in `used`, unless that is NULL. */
static void draw_ranks(const char *symbols, const char *noun, char (*fold)(const char *, size_t),
                       size_t lines, bool *used)
{
    size_t count = strlen(symbols), each = 1;
    while (count > each * WIDTH * lines)
        each *= 2;
    if (each > 1)
        printf("  each %s stands for %zu ranks\n", noun, each);
    for (size_t rank = 0; rank < count; rank += each) {
        char symbol = fold(symbols + rank, (size_t)min64((int64_t)each, (int64_t)(count - rank)));
        if (rank / each % WIDTH == 0)
            printf("%s%8zu ", rank ? "\n" : "", rank);
        printf("%s%c", rank / each % 8 ? "" : " ", symbol);
        if (used)
            used[(unsigned char)symbol] = true;
    }
    putchar('\n');
}

static void draw_waiting(const char *waiting, size_t lines)
{
    puts("  Recent waiting, from 0 (under 10% of the time) to 9; the others wait for a low digit");
    draw_ranks(waiting, "digit", waiting_map_fold, lines, NULL);
}

static size_t lines_for_each(size_t maps)
{
    struct winsize window;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) < 0 || !window.ws_row)
        return LINES_IN_A_PIPE;
    return (size_t)max64(window.ws_row / 2 / (int64_t)maps, 1);
}

static void show(const struct invocation *call)
{
    json_object *worlds = json_list(call->result, "worlds");
    bool used[256] = {false};
    json_each (world, worlds) {
        json_object *groups = json_list(world, "groups");
        printf("Step %s, %lld ranks%s\n", json_safe_text(world, "step"),
               (long long)json_number(world, "size", 0),
               json_flag(world, "tracked") ? "" : " (MPI progress is not watched)");
        if (text_after(json_safe_text(world, "name"), SPAWN_WORLD_PREFIX))
            puts(SPAWN_NUMBERING);
        const char *waiting = json_text(world, "waiting");
        size_t lines = lines_for_each(json_length(worlds) * (waiting ? 2 : 1));
        draw_ranks(text_or(json_text(world, "states"), ""), "letter", rank_letters_fold, lines,
                   used);
        json_each (group, groups)
            printf("  %s  %.60s: %s\n", json_safe_text(group, "state"),
                   json_safe_text(group, "ranks"), json_safe_text(group, "text"));
        if (waiting)
            draw_waiting(waiting, lines);
    }
    if (!json_length(worlds)) {
        printf(json_flag(call->result, "running") ? "No rank of job %s can be seen just now.\n"
                                                  : "Job %s has ended.\n",
               json_safe_text(call->result, "job"));
        return;
    }
    fputs("Legend:", stdout);
    for (size_t i = 0; i < rank_letter_count; i++)
        if (used[(unsigned char)rank_letters[i].letter])
            printf("  %c %s", rank_letters[i].letter, rank_letters[i].meaning);
    putchar('\n');
    if (text_or(json_text(call->result, "silent"), NULL))
        printf("No answer from %s\n", json_safe_text(call->result, "silent"));
}

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    bool live = !option_value(call, "once") && !call->as_json && isatty(STDOUT_FILENO);
    buf_puts(&target, "/v1/watch");
    call_query(&target, "job", argument_first(call));
    for (ask_hub(call, buf_text(&target), NULL);
         live && !call->status && json_flag(call->result, "running");
         ask_hub(call, buf_text(&target), NULL)) {
        auto_findings struct findings found = {0};
        auto_buf struct buf lines = {0};
        json_findings(call->result, &found);
        findings_render(&found, &lines);
        fputs("\033[H\033[J", stdout);
        show(call);
        fputs(buf_text(&lines), stdout);
        fflush(stdout);
        sleep(REFRESH_SECONDS);
    }
}

const struct command watch_command = {
    "watch",
    "[--once] [JOB]",
    "What is each rank of a running job in? One letter for each.",
    "On a terminal it is drawn anew each second, until the job ends or you press Ctrl-C.\n"
    "A rank is stuck once it has completed no MPI or NCCL call for 3 s, and waits.\n"
    "Below the letters, a digit for each rank shows the tenths of the last 30 s that it waited.\n"
    "\n"
    "  --once   draw it once\n"
    "\n"
    "Examples:\n"
    "  rollcall watch 4711\n"
    "  rollcall watch --once --json 4711.0\n",
    .options = {{"once", no_argument}},
    .most = 1,
    .run = run,
    .show = show,
};
