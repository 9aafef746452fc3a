/* Assigns processes to ranks by descent, and orphans by their environment, session or cgroup. */
#include "binding/members.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "ipc/message.h"
#include "procfs/cgroup.h"

#define NO_USER ((uid_t)-1)

/* What a process inherits from its rank and keeps when it is reparented. 0 stands for unknown. */
struct ancestry {
    uint64_t variables, cgroup; /* hashes */
    struct cgroup_owner owner;
    int session;
};

/* The process that a rank started as. */
struct root {
    int pid, parent;
    size_t rank;
    uid_t uid;
    bool ancestry_read;
    struct ancestry ancestry;
};

struct search {
    int proc;
    const struct process_tree *tree;
    bool *taken; /* by index in the tree */
    struct {
        struct root *at;
        size_t count;
    } roots;
    struct members *out;
};

static int compare_roots(const void *a, const void *b)
{
    return ((const struct root *)a)->pid - ((const struct root *)b)->pid;
}

static uid_t user_of(int proc, int pid)
{
    char name[16];
    struct stat status;
    snprintf(name, sizeof name, "%d", pid);
    return fstatat(proc, name, &status, 0) == 0 ? status.st_uid : NO_USER;
}

static bool read_file_of(int proc, int pid, const char *name, struct buf *text)
{
    char path[40];
    snprintf(path, sizeof path, "%d/%s", pid, name);
    return file_read(proc, path, MAX_KERNEL_FILE_BYTES, text) == 0;
}

static void read_ancestry(int proc, int pid, struct ancestry *ancestry)
{
    static const char *const names[] = {"SLURM_JOB_ID", "SLURM_STEP_ID",        "SLURMD_NODENAME",
                                        "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"};
    auto_buf struct buf text = {0};
    if (read_file_of(proc, pid, "cgroup", &text))
        ancestry->owner = cgroup_owner_of_list(buf_text(&text));
    if (*ancestry->owner.step)
        ancestry->cgroup = text_hash(TEXT_HASH_START, text.data, text.length);
    if (!read_file_of(proc, pid, "environ", &text))
        return;
    struct message variables = {.fields = text.data, .length = text.length};
    if (!message_text(&variables, names[0]))
        return;
    ancestry->variables = TEXT_HASH_START;
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *value = text_or(message_text(&variables, names[i]), "");
        ancestry->variables = text_hash(ancestry->variables, value, strlen(value) + 1);
    }
}

static void take(struct search *search, size_t index, size_t rank)
{
    if (!search->taken[index])
        *array_push(search->out) = (struct member){search->tree->at[index], rank};
    search->taken[index] = true;
}

static void take_descendants(struct search *search, size_t first)
{
    const struct process_tree *tree = search->tree;
    for (size_t next = first; next < search->out->count; next++) {
        struct member parent = search->out->at[next];
        process_tree_each_child (i, tree, parent.process.pid)
            take(search, i, parent.rank);
    }
}

/* An orphan's new parent is init, or a subreaper such as slurmstepd. Only processes of a rank's own
 * user are examined, so nobody can add load to another user's job by imitating it. */
static bool may_be_orphan(const struct search *search, const struct tree_process *process,
                          uid_t uid)
{
    bool known_user = false, beside_root = false;
    array_each (root, &search->roots) {
        known_user |= root->uid == uid && uid != NO_USER;
        beside_root |= root->parent == process->parent;
    }
    return known_user &&
           (process->parent == 1 || beside_root || user_of(search->proc, process->parent) != uid);
}

/* The variables name a rank. So does a task's own cgroup, where Slurm makes one. A session or a
 * step's cgroup names only the step, so its first rank is used. */
static const struct root *find_origin(struct search *search, const struct tree_process *orphan,
                                      uid_t uid)
{
    struct ancestry own = {.session = orphan->session};
    const struct root *best = NULL;
    int best_score = 0;
    read_ancestry(search->proc, orphan->pid, &own);
    array_each (root, &search->roots) {
        if (root->uid != uid)
            continue;
        if (!root->ancestry_read)
            read_ancestry(search->proc, root->pid, &root->ancestry);
        root->ancestry_read = true;
        int score = 8 * (own.variables && own.variables == root->ancestry.variables) +
                    4 * (own.session && own.session == root->ancestry.session) +
                    2 * (own.cgroup && own.cgroup == root->ancestry.cgroup) +
                    cgroup_same_step(&own.owner, &root->ancestry.owner);
        if (score > best_score || (best && score == best_score && root->rank < best->rank)) {
            best = root;
            best_score = score;
        }
    }
    return best;
}

static void take_orphans(struct search *search)
{
    for (size_t i = 0; i < search->tree->count; i++) {
        const struct tree_process *process = &search->tree->at[i];
        if (search->taken[i] || process->kernel)
            continue;
        uid_t uid = user_of(search->proc, process->pid);
        const struct root *origin =
            may_be_orphan(search, process, uid) ? find_origin(search, process, uid) : NULL;
        size_t first = search->out->count;
        if (origin)
            take(search, i, origin->rank);
        take_descendants(search, first);
    }
}

void members_find(int proc, const struct process_tree *tree, const struct placement *placement,
                  bool orphans, struct members *out)
{
    auto_free bool *taken = xcalloc(tree->count, sizeof *taken);
    struct search search = {proc, tree, taken, .out = out};
    for (size_t i = 0; i < placement->count; i++)
        *array_push(&search.roots) =
            (struct root){.pid = placement->at[i].pid, .rank = i, .uid = NO_USER};
    array_sort(&search.roots, compare_roots);
    for (size_t i = 0; search.roots.count && i < tree->count; i++) {
        struct root *root = bsearch(&(struct root){.pid = tree->at[i].pid}, search.roots.at,
                                    search.roots.count, sizeof *root, compare_roots);
        if (!root)
            continue;
        root->parent = tree->at[i].parent;
        root->uid = user_of(proc, root->pid);
        root->ancestry.session = tree->at[i].session;
        take(&search, i, root->rank);
    }
    if (search.roots.count)
        take_descendants(&search, 0);
    if (search.roots.count && orphans)
        take_orphans(&search);
    free(search.roots.at);
}
