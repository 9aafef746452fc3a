/* Copies what is needed to unwind a rank, and disturbs it as little as can be.
 *
 * - A blocked rank is read through /proc, untouched, unless it waits in a call that the kernel
 *   restarts transparently. ptrace would make epoll_wait fail, cut a write short, or never return.
 * - Any other is held by PTRACE_SEIZE, which sends no signal, just while its stack is copied
 *   and its Python frames are read. For Python frames alone, no rank is held.
 * - Each rank has its own tracer. When that exits or is killed, the kernel leaves the rank as it
 *   was: running, or stopped if it was stopped.
 * - Root reads only what the job's owner could: no process of another user, and no setuid one.
 */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/spawn.h"
#include "stacks.h"

#define AT_ONCE 64
#define MAX_DESCENDANTS 64
#define MAX_WHOLE_MAPS (64 * MB)

/* What a tracer process is given. */
struct tracer {
    struct snapshot *snapshot;
    const struct process_tree *tree;
    const struct capture_options *options;
};

struct blocked {
    long call; /* -1 in a page fault */
    uint64_t sp, pc;
};

static int open_process(int pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* False if it is running. The line is the call's number, its arguments, sp and pc. */
static bool read_blocked(int process, struct blocked *blocked)
{
    char line[256], *at;
    if (file_read_line(process, "syscall", line, sizeof line) < 0 || !strchr(line, ' '))
        return false;
    *blocked = (struct blocked){strtol(line, &at, 10)};
    while (at[0] == ' ' && at[1] == '0') {
        blocked->sp = blocked->pc;
        blocked->pc = strtoull(at, &at, 16);
    }
    return blocked->sp != 0;
}

static bool waits_for_child(long call)
{
    return call == SYS_wait4 || call == SYS_waitid || call == SYS_rt_sigsuspend;
}

static bool restarts_transparently(long call)
{
#ifdef SYS_poll
    if (call == SYS_poll || call == SYS_select || call == SYS_pause)
        return true;
#endif
    return waits_for_child(call) || call == SYS_nanosleep || call == SYS_clock_nanosleep ||
           call == SYS_futex || call == SYS_ppoll || call == SYS_pselect6 ||
           call == SYS_restart_syscall;
}

static bool has_mpi(int pid)
{
    auto_close int process = open_process(pid);
    auto_buf struct buf maps = {0};
    return file_read(process, "maps", MAX_WHOLE_MAPS, &maps) == 0 &&
           strstr(buf_text(&maps), "/libmpi");
}

/* A container runtime waits in an event loop. Its children outside the container serve the image.
 */
static bool is_runtime_of(int parent, int child)
{
    auto_close int process = open_process(child);
    char name[32] = "";
    struct stat outer, inner;
    file_read_line(parent, "comm", name, sizeof name);
    return text_in_list("appinit,sinit", name) ||
           (text_in_list("starter,starter-suid,ch-run", name) &&
            fstatat(parent, "ns/mnt", &outer, 0) == 0 &&
            fstatat(process, "ns/mnt", &inner, 0) == 0 && outer.st_ino != inner.st_ino);
}

/* The first process with MPI; failing that, the first that does more than wait for a child. */
static int skip_wrappers(const struct process_tree *tree, int pid)
{
    struct process_tree below = {0};
    process_tree_descend(tree, pid, MAX_DESCENDANTS, &below);
    for (size_t i = 0; below.count > 1 && i < below.count; i++)
        if (has_mpi(below.at[i].pid))
            return below.at[i].pid;
    for (size_t i = 1; i < below.count; i++) {
        auto_close int process = below.at[i].parent == pid ? open_process(pid) : -1;
        struct blocked blocked;
        if (process >= 0 && ((read_blocked(process, &blocked) && waits_for_child(blocked.call)) ||
                             is_runtime_of(process, below.at[i].pid)))
            pid = below.at[i].pid;
    }
    return pid;
}

/* The kernel gives these files to root once a process has changed its identity. */
static bool belongs_to(int process, uid_t uid)
{
    struct stat status;
    return fstatat(process, "mem", &status, 0) == 0 && status.st_uid == uid;
}

static char read_state(int process)
{
    struct proc_stat stat;
    proc_stat_read(&stat, process, "stat");
    return stat.state;
}

static void read_maps(int process, struct snapshot *snapshot, struct python_process *python)
{
    auto_buf struct buf maps = {0};
    size_t length = 0;
    file_read(process, "maps", MAX_WHOLE_MAPS, &maps);
    python_find_images(process, buf_text(&maps), python);
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
        const char *mode = strchr(line, ' ');
        if (mode && strlen(mode) > 4 && mode[3] == 'x' &&
            length + strlen(line) + 2 <= sizeof snapshot->maps)
            length += (size_t)sprintf(snapshot->maps + length, "%s\n", line);
    }
}

/* The read ends where the stack's mapping does. */
static void copy_stack(int memory, struct snapshot *snapshot)
{
    ssize_t length = pread(memory, snapshot->stack, sizeof snapshot->stack,
                           (off_t)snapshot->registers.values[REGISTER_SP]);
    snapshot->stack_length = (size_t)max64(length, 0);
}

/* False if the rank has moved meanwhile. */
static bool copy_blocked(int process, int memory, struct blocked before, struct snapshot *snapshot)
{
    struct blocked after;
    snapshot->registers = (struct registers){.pc = before.pc, .known = UINT64_C(1) << REGISTER_SP};
    snapshot->registers.values[REGISTER_SP] = before.sp;
    copy_stack(memory, snapshot);
    return read_blocked(process, &after) && after.sp == before.sp && after.pc == before.pc;
}

static bool read_registers(int pid, struct registers *out)
{
    struct user_regs_struct own;
    struct iovec room = {&own, sizeof own};
    if (ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS, &room) < 0 || room.iov_len != sizeof own)
        return false;
#if defined(__x86_64__)
    *out = (struct registers){own.rip,
                              {own.rax, own.rdx, own.rcx, own.rbx, own.rsi, own.rdi, own.rbp,
                               own.rsp, own.r8, own.r9, own.r10, own.r11, own.r12, own.r13, own.r14,
                               own.r15, own.rip}};
#else
    out->pc = own.pc;
    memcpy(out->values, own.regs, sizeof own.regs);
    out->values[REGISTER_SP] = own.sp;
#endif
    out->known = (UINT64_C(1) << REGISTERS) - 1;
    return true;
}

static bool copy_traced(int process, int memory, struct python_process *python,
                        const struct capture_options *options, struct snapshot *snapshot)
{
    int pid = snapshot->pid;
    siginfo_t stop = {0};
    /* With WNOWAIT a signal that was on its way is delivered even if this tracer is killed. */
    if (ptrace(PTRACE_SEIZE, pid, 0L, 0L) < 0 || ptrace(PTRACE_INTERRUPT, pid, 0L, 0L) < 0 ||
        waitid(P_PID, (id_t)pid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) < 0 ||
        stop.si_code != CLD_TRAPPED)
        return false;
    bool copied = belongs_to(process, options->uid) && read_registers(pid, &snapshot->registers);
    if (copied) {
        copy_stack(memory, snapshot);
        snapshot->taken = true; /* even if the next step blocks */
        /* Any other program is searched for an interpreter once it runs again. */
        if (strstr(snapshot->maps, "python"))
            python_capture(python, memory, options, snapshot);
    }
    ptrace(PTRACE_DETACH, pid, 0L, stop.si_status >> 8 ? 0L : (long)stop.si_status);
    return copied;
}

static void note_wait(int process, char state, struct snapshot *snapshot)
{
    char point[80];
    if (file_read_line(process, "wchan", point, sizeof point) < 0 || strlen(point) < 2)
        *point = '\0';
    snprintf(snapshot->note, sizeof snapshot->note, "(%s in the kernel%s%s)",
             state == 'D' ? "state D" : "waiting", *point ? ": " : "", point);
}

static void note(struct snapshot *snapshot, const char *text)
{
    text_set(snapshot->note, text);
}

/* Runs in a tracer. Before each step, the note is set to what to show if that step blocks. */
static void capture(void *context)
{
    const struct tracer *tracer = context;
    struct snapshot *snapshot = tracer->snapshot;
    struct python_process python = {0};
    uid_t uid = tracer->options->uid;
    if (tracer->tree)
        snapshot->pid = skip_wrappers(tracer->tree, snapshot->pid);
    auto_close int process = open_process(snapshot->pid);
    char state = read_state(process);
    if (state == 'D')
        note_wait(process, state, snapshot);
    auto_close int memory = openat(process, "mem", O_RDONLY | O_CLOEXEC);
    if (strchr("XZ", state) || !belongs_to(process, uid)) {
        note(snapshot, strchr("XZ", state) ? "(ended)" : "(not the owner's to read)");
        return;
    }
    file_read_line(process, "comm", snapshot->program, sizeof snapshot->program);
    read_maps(process, snapshot, &python);
    if (tracer->options->python_only) {
        python_capture(&python, memory, tracer->options, snapshot);
        return;
    }
    for (int tries = 0; tries < 4 && !snapshot->taken; tries++) {
        struct blocked blocked;
        bool is_blocked = read_blocked(process, &blocked);
        state = read_state(process);
        bool waits =
            state == 'D' || (state == 'S' && is_blocked && !restarts_transparently(blocked.call));
        if (waits)
            note_wait(process, state, snapshot);
        else
            note(snapshot, state == 'T' ? "(stopped)" : state == 't' ? "(under a debugger)" : "");
        if (!waits && state != 't' && (is_blocked || state == 'R'))
            snapshot->taken = copy_traced(process, memory, &python, tracer->options, snapshot);
        if (!snapshot->taken && is_blocked)
            snapshot->taken = copy_blocked(process, memory, blocked, snapshot);
    }
    if (!belongs_to(process, uid))
        snapshot->taken = false;
    if (!snapshot->taken && !*snapshot->note)
        note(snapshot, "(cannot be traced)");
    python_capture(&python, memory, tracer->options, snapshot);
}

static void capture_some(struct snapshot *snapshots, size_t count, const struct process_tree *tree,
                         const struct capture_options *options)
{
    int ends[2];
    pid_t tracers[AT_ONCE];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    struct spawn setup = {
        .input = -1, .output = -1, .errors = -1, .extra = ends[1], .crash_signal = SIGKILL};
    for (size_t i = 0; i < count; i++)
        tracers[i] = spawn_call(&setup, capture, &(struct tracer){&snapshots[i], tree, options});
    /* The pipe reaches end of file when the last tracer has exited. */
    auto_buf struct buf nothing = {0};
    close(ends[1]);
    fd_read_all(ends[0], 1, clock_steady() + CAPTURE_DEADLINE, &nothing);
    close(ends[0]);
    for (size_t i = 0; i < count; i++)
        if (tracers[i] > 0)
            kill(tracers[i], SIGKILL);
}

void capture_all(struct snapshot *snapshots, size_t count, const struct process_tree *tree,
                 const struct capture_options *options)
{
    for (size_t first = 0; first < count; first += AT_ONCE)
        capture_some(snapshots + first, (size_t)min64((int64_t)(count - first), AT_ONCE), tree,
                     options);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}
