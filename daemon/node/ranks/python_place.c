#include "node/ranks/python_place.h"

#include "base/text.h"

/* Matches a frame by a part of its file's path, and by its function unless that is NULL. */
struct rule {
    const char *file, *function;
    enum python_place place;
    const char *call; /* NULL to take the function by which the file was entered */
};

#define C10D "/torch/distributed/distributed_c10d.py"
#define DDP "/torch/nn/parallel/distributed.py"

/* These apply to the innermost frame only, since such calls also run the user's model. */
static const struct rule innermost_rules[] = {
    {C10D, NULL, PYTHON_COLLECTIVE},
    {DDP, NULL, PYTHON_COLLECTIVE},
    {"/torch/distributed/utils.py", NULL, PYTHON_COLLECTIVE},
    {"/torch/distributed/algorithms/", NULL, PYTHON_COLLECTIVE},
    {"/torch/distributed/_functional_collectives", NULL, PYTHON_COLLECTIVE},
    {"/torch/distributed/fsdp/", NULL, PYTHON_IMPLICIT, "FSDP"},
    {"/torch/distributed/pipelining/", NULL, PYTHON_IMPLICIT},
    {"/torch/autograd/__init__.py", NULL, PYTHON_IMPLICIT},
    {"/torch/autograd/graph.py", "_engine_run_backward", PYTHON_IMPLICIT, "backward"},
};

/* These apply to the innermost frame outside selectors.py. Under uvloop that is asyncio's run(). */
static const struct rule server_rules[] = {
    {"/asyncio/base_events.py", NULL, PYTHON_SERVER, ""},
    {"/asyncio/runners.py", NULL, PYTHON_SERVER, ""},
    {"/socketserver.py", "serve_forever", PYTHON_SERVER, ""},
    {"/socket.py", "accept", PYTHON_SERVER, ""},
    {"/zmq/sugar/", NULL, PYTHON_SERVER, ""},
};

/* These apply to any frame. The innermost that matches counts. */
static const struct rule enclosing_rules[] = {
    {C10D, "init_process_group", PYTHON_RENDEZVOUS, "init_process_group"},
    {C10D, "new_group", PYTHON_RENDEZVOUS, "new_group"},
    {"/torch/distributed/elastic/agent/server/api.py", "_rendezvous", PYTHON_RENDEZVOUS,
     "torchrun's rendezvous"},
    {"/torch/utils/data/dataloader.py", NULL, PYTHON_LOADER, ""},
    {"/torch/serialization.py", NULL, PYTHON_CHECKPOINT, ""},
    {"/torch/distributed/checkpoint/", NULL, PYTHON_CHECKPOINT, ""},
    {"/safetensors/", NULL, PYTHON_CHECKPOINT, ""},
    {"/torch/_dynamo/convert_frame.py", NULL, PYTHON_COMPILER, ""},
    {"/torch/_inductor/compile_fx.py", NULL, PYTHON_COMPILER, ""},
    {"/torch/_inductor/async_compile.py", NULL, PYTHON_COMPILER, ""},
    {"/torch/utils/cpp_extension.py", NULL, PYTHON_COMPILER, ""},
    {"/triton/compiler/", NULL, PYTHON_COMPILER, ""},
    {"/triton/runtime/autotuner.py", NULL, PYTHON_COMPILER, ""},
    {"/bdb.py", NULL, PYTHON_DEBUGGER, ""},
    {"/pdb.py", "interaction", PYTHON_DEBUGGER, ""},
    {"/debugpy/", "wait_for_client", PYTHON_DEBUGGER, ""},
    {"/pydevd.py", "do_wait_suspend", PYTHON_DEBUGGER, ""},
};

static const struct rule *match(const struct stack_frame *frame, const struct rule *rules,
                                size_t count)
{
    for (const struct rule *rule = rules; rule < rules + count; rule++)
        if (strstr(frame->file, rule->file) &&
            (!rule->function || text_equal(frame->function, rule->function)))
            return rule;
    return NULL;
}

static const struct rule *find_enclosing(const struct stack_thread *thread)
{
    const struct rule *found = NULL;
    array_each (frame, &thread->frames) {
        const struct rule *rule = match(frame, enclosing_rules, COUNT(enclosing_rules));
        found = rule ? rule : found;
    }
    return found;
}

static const struct rule *find_server(const struct stack_thread *thread)
{
    size_t depth = thread->frames.count;
    while (depth && strstr(thread->frames.at[depth - 1].file, "/selectors.py"))
        depth--;
    return depth ? match(&thread->frames.at[depth - 1], server_rules, COUNT(server_rules)) : NULL;
}

/* Whose code a file is, from the least to the most useful to name. */
enum owner { OWNER_RUNTIME, OWNER_LAUNCHER, OWNER_PACKAGE, OWNER_USER };

static enum owner owner_of(const char *file)
{
    static const char *const runtime[] = {
        "-packages/torch/", "/torch/distributed/", "/torch/nn/", "/torch/autograd/",
        "/torch/utils/",    "/torch/cuda/",        "/torch/_",   "/torch/serialization.py",
        "/torchinductor_",  "-packages/mpi4py/"};
    for (size_t i = 0; i < COUNT(runtime); i++)
        if (strstr(file, runtime[i]))
            return OWNER_RUNTIME;
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/"))
        return OWNER_PACKAGE;
    if (text_equal(file, "<string>") || text_equal(file, "<stdin>") ||
        (strstr(file, "/bin/") && !strchr(text_basename(file), '.')))
        return OWNER_LAUNCHER;
    return *file == '<' || strstr(file, "/lib/python3") || strstr(file, "/lib64/python3")
               ? OWNER_RUNTIME
               : OWNER_USER;
}

/* The innermost line of the user's; or of an installed package, if the program is one. */
static struct python_line find_line(const struct stack_thread *thread)
{
    const struct stack_frame *best = NULL;
    struct python_line line = {0};
    array_each (frame, &thread->frames)
        best = !best || owner_of(frame->file) >= owner_of(best->file) ? frame : best;
    if (best) {
        const char *file = best->file;
        text_set(line.file, strlen(file) < sizeof line.file ? file : text_basename(file));
        text_set(line.function, best->function);
        line.number = best->line;
    }
    return line;
}

static uint64_t hash_frames(const struct stack_thread *thread, enum owner least, uint64_t hash)
{
    array_each (frame, &thread->frames) {
        const char *name = text_basename(frame->file); /* folders can differ between nodes */
        if (owner_of(frame->file) >= least)
            hash = text_hash(text_hash(hash, name, strlen(name)), &frame->line, sizeof frame->line);
    }
    return hash;
}

/* Names the outermost of the calls in torch.distributed that lead to the innermost frame. */
static void name_call(const struct stack_thread *thread, struct python_rank *rank)
{
    const struct stack_frame *inner = &thread->frames.at[thread->frames.count - 1], *entry = inner;
    for (const struct stack_frame *frame = inner; frame-- > thread->frames.at;) {
        if (strstr(frame->file, "/c10d_logger.py"))
            continue;
        if (!text_equal(frame->file, inner->file) && !strstr(frame->file, DDP))
            break;
        entry = frame;
    }
    auto_free char *call = text_format(
        "%s%s", strstr(entry->file, DDP) ? "DistributedDataParallel." : "", entry->function);
    text_set(rank->call, call);
}

/* On a GPU the backward pass runs, and is compiled, in another thread. */
static bool some_thread_compiles(const struct stack_process *process)
{
    array_each (thread, &process->threads) {
        const struct rule *rule = find_enclosing(thread);
        if (rule && rule->place == PYTHON_COMPILER)
            return true;
    }
    return false;
}

static const struct stack_thread *main_thread(const struct stack_process *process)
{
    static const struct stack_thread none;
    return process->threads.count && process->threads.at->main ? process->threads.at : &none;
}

uint64_t python_place_read(const struct stack_process *process, struct python_rank *rank)
{
    const struct stack_thread *thread = main_thread(process);
    size_t depth = thread->frames.count;
    const struct rule *rule = find_enclosing(thread);
    rule = rule ? rule : find_server(thread);
    const struct rule *inner =
        depth ? match(&thread->frames.at[depth - 1], innermost_rules, COUNT(innermost_rules))
              : NULL;
    if (inner && (!rule || rule->place != PYTHON_RENDEZVOUS))
        rule = inner;
    *rank = (struct python_rank){.place = rule ? rule->place : PYTHON_ELSEWHERE,
                                 .line = find_line(thread)};
    if (rank->place == PYTHON_IMPLICIT && some_thread_compiles(process))
        rank->place = PYTHON_COMPILER;
    else if (rule && rule->call)
        text_set(rank->call, rule->call);
    else if (rule)
        name_call(thread, rank);
    uint64_t start = text_hash(TEXT_HASH_START + rank->place, rank->call, strlen(rank->call));
    uint64_t callers = hash_frames(thread, OWNER_LAUNCHER, start);
    bool polls = rank->place == PYTHON_RENDEZVOUS || rank->place == PYTHON_LOADER;
    rank->callers = (int64_t)(callers & MAX_NUMBER);
    return (polls ? callers : hash_frames(thread, OWNER_RUNTIME, start)) | 1;
}

void python_place_add_worker(const struct stack_process *descendant, struct python_rank *rank)
{
    /* A forked worker keeps its parent's frames, so only those below the fetch are its own. */
    const struct stack_thread *thread = descendant->threads.at;
    if (rank->place != PYTHON_LOADER || rank->worker_pid || !descendant->threads.count)
        return;
    array_each (frame, &thread->frames) {
        if (!strstr(frame->file, "/torch/utils/data/_utils/fetch.py"))
            continue;
        size_t below = thread->frames.count - (size_t)(frame - thread->frames.at);
        rank->worker_pid = descendant->pid;
        rank->worker = find_line(&(struct stack_thread){.frames = {frame, below}});
        return;
    }
}
