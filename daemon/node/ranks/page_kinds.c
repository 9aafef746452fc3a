#include "node/ranks/page_kinds.h"

#include <stdio.h>

#include "node/context/context.h"
#include "proto/library.h"

/* Under a Hydra that Slurm started, the world is the step, as it is under srun. */
static void mpi_name_world(struct rank *rank, const char *name)
{
    const char *hydra = text_after(name, "hydra-");
    if (!hydra)
        text_set(rank->world, name);
    else if (!rank->step->report.proxy)
        snprintf(rank->world, sizeof rank->world, "hydra-%.60s-%ld", node_name(),
                 strtol(hydra, NULL, 10));
}

/* An MPI that does not speak its launcher's PMI starts each task as a singleton. */
static void mpi_on_started(struct rank *rank, const struct page_head *head)
{
    struct findings *findings = &rank->step->report.findings;
    if (head->size != 1)
        return;
    snprintf(rank->world, sizeof rank->world, "alone-%.60s-%d", node_name(), rank->pid);
    if (head->launched_size < 2 || findings_find(findings, CODE_LAUNCH_MPI_MISMATCH))
        return;
    struct finding *finding = findings_add(
        findings, CODE_LAUNCH_MPI_MISMATCH, SEVERITY_FAIL, BLAME_JOB,
        "%d tasks were started, but MPI gives each a world of its own, as rank 0 of 1,",
        head->launched_size);
    finding_advise(finding, "Start it with its own MPI's mpirun, or with srun --mpi=pmi2 (MPICH) "
                            "or --mpi=pmix (Open MPI).");
    step_changed(rank->step);
}

static void nccl_name_world(struct rank *rank, const char *name)
{
    snprintf(rank->world, sizeof rank->world, NCCL_WORLD_PREFIX "%.64s", name);
}

/* A rank that no framework has numbered is in the run of its MPI world, or else of its step. */
static void nccl_on_started(struct rank *rank, const struct page_head *head)
{
    char run[sizeof rank->world];
    if (text_after(rank->world, NCCL_WORLD_PREFIX))
        return;
    text_set(run, rank->world);
    ranks_each (other)
        if (other->pid == rank->pid && rank_has_mpi_page(other) && !other->progress.exited_at &&
            other->size == head->size)
            text_set(run, other->world);
    snprintf(rank->world, sizeof rank->world, NCCL_WORLD_PREFIX "%.90s", run);
}

static const struct tracked_library libraries[] = {
    [PAGE_MPI] = {PAGE_MPI, mpi_name_world, mpi_on_started},
    [PAGE_NCCL] = {PAGE_NCCL, nccl_name_world, nccl_on_started},
};

const struct tracked_library *page_read_kind(int page)
{
    uint32_t kind = PAGE_MPI; /* an older tracker's page has no legend */
    off_t offset = sizeof(struct page) + offsetof(struct page_legend, kind);
    if (pread(page, &kind, sizeof kind, offset) < 0 || kind >= COUNT(libraries))
        return NULL;
    return &libraries[kind];
}
