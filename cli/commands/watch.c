/* rollcall watch: draws a letter for each rank's state, and a digit for its waiting. */
#include <sys/ioctl.h>

#include "cli/commands/commands.h"
#include "ipc/rank_env.h"
#include "job/waiting_map.h"
#include "proto/rank_letters.h"
#include "proto/reply_watch.h"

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
    DECODED(watch_reply, reply, call->result);
    bool used[256] = {false};
    array_each (world, &reply.worlds) {
        printf("Step %s, %lld ranks%s\n", safe_text(world->step), (long long)world->size,
               world->tracked ? "" : " (MPI progress is not watched)");
        if (text_after(safe_text(world->name), SPAWN_WORLD_PREFIX))
            puts(SPAWN_NUMBERING);
        const char *waiting = world->waiting;
        size_t lines = lines_for_each(reply.worlds.count * (waiting ? 2 : 1));
        draw_ranks(text_or(world->states, ""), "letter", rank_letters_fold, lines, used);
        array_each (group, &world->groups)
            printf("  %s  %.60s: %s\n", safe_text(group->state), safe_text(group->ranks),
                   safe_text(group->text));
        if (waiting)
            draw_waiting(waiting, lines);
    }
    if (!reply.worlds.count) {
        printf(reply.running ? "No rank of job %s can be seen just now.\n" : "Job %s has ended.\n",
               safe_text(reply.job));
        return;
    }
    fputs("Legend:", stdout);
    for (size_t i = 0; i < rank_letter_count; i++)
        if (used[(unsigned char)rank_letters[i].letter])
            printf("  %c %s", rank_letters[i].letter, rank_letters[i].meaning);
    putchar('\n');
    if (text_or(reply.silent, NULL))
        printf("No answer from %s\n", safe_text(reply.silent));
}

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    bool live = !option_value(call, "once") && !call->as_json && isatty(STDOUT_FILENO);
    buf_puts(&target, "/v1/watch");
    call_query(&target, "job", argument_first(call));
    ask_hub(call, buf_text(&target), NULL);
    for (;;) {
        DECODED(watch_reply, reply, call->result);
        auto_buf struct buf lines = {0};
        if (!live || call->status || !reply.running)
            return;
        findings_render(&reply.findings, &lines);
        fputs("\033[H\033[J", stdout);
        show(call);
        fputs(buf_text(&lines), stdout);
        fflush(stdout);
        do
            sleep((unsigned)max64(REFRESH_SECONDS, reply.refresh_after));
        while (!ask_hub_unless_busy(call, buf_text(&target)));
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
