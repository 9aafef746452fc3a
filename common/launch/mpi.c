/* Checks that an MPI program's ranks will find each other: their launcher must offer a PMI that
 * their MPI library supports. An unknown MPI is assumed to work. */
#include <fcntl.h>
#include <inttypes.h>

#include "launch/probe.h"

#define OPEN_MPI "Open MPI"
#define MPICH "MPICH"

enum pmi { PMI_NONE, PMI_2, PMI_X, PMI_OTHER };

static const char *const starts_mpi[] = {
    "MPI_Init",      "MPI_Init_thread",      "mpi_init_",        "mpi_init_thread_",
    "mpi_init_f08_", "mpi_init_thread_f08_", "MPI_Session_init", "PetscInitialize"};

static const char *const fabric_drivers[] = {
    "libmpi.", "libmpi_",  "libmpich", "libibverbs.", "librdmacm.",         "libfabric.",
    "libucp.", "libpsm2.", "libnccl.", "librccl.",    "libpsm_infinipath.", "libgasnet"};

/* The path of the first library whose name starts so. */
static const char *loaded(const struct names *libraries, const char *start)
{
    array_each (path, libraries)
        if (text_after(text_basename(*path), start))
            return *path;
    return NULL;
}

static enum pmi pmi_offered(const struct probe *probe)
{
    const char *type = env_get(probe->env, "SLURM_MPI_TYPE");
    if (probe->starter != STARTER_SLURM)
        return probe->starter == STARTER_OPEN_MPI ? PMI_X
               : probe->starter == STARTER_HYDRA  ? PMI_2
                                                  : PMI_OTHER;
    if (env_get(probe->env, "PMIX_RANK") || text_after(type, "pmix"))
        return PMI_X;
    if (env_get(probe->env, "PMI_FD") || text_equal(type, "pmi2"))
        return PMI_2;
    return env_get(probe->env, "PMI_RANK") || !text_equal(text_or(type, "none"), "none") ? PMI_OTHER
                                                                                         : PMI_NONE;
}

/* Open MPI up to 4 can be built with components for Slurm's own PMI libraries. */
static bool has_component(struct probe *probe, const char *library, const char *component)
{
    static const char *const folders[] = {"openmpi", "openmpi3", "openmpi/lib/openmpi3"};
    for (size_t i = 0; library && i < COUNT(folders); i++) {
        auto_free char *path = text_format("%.*s%s/%s", (int)(text_basename(library) - library),
                                           library, folders[i], component);
        probe_touch(probe, library);
        if (path && access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static bool open_mpi_supports(struct probe *probe, const struct names *libraries, enum pmi pmi)
{
    const char *library = loaded(libraries, "libmpi.");
    if (pmi == PMI_X || probe->starter != STARTER_SLURM)
        return pmi == PMI_X;
    return loaded(libraries, "libpmi.") || has_component(probe, library, "mca_pmix_s1.so") ||
           (pmi == PMI_2 &&
            (loaded(libraries, "libpmi2.") || has_component(probe, library, "mca_pmix_s2.so")));
}

static bool has_pmix_inside(const char *library)
{
    auto_elf struct elf elf = {0};
    auto_close int fd = library ? open(library, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    return fd >= 0 && elf_read(fd, &elf) == 0 &&
           elf_mentions(fd, &elf, (const char *[]){"PMIx_Init"}, 1);
}

/* Slurm's libpmi needs no --mpi option, and Intel MPI loads the PMI library that a variable names.
 */
static bool mpich_supports(const struct probe *probe, const struct names *libraries, enum pmi pmi)
{
    if (pmi == PMI_2 || loaded(libraries, "libpmi.") || env_get(probe->env, "I_MPI_PMI_LIBRARY"))
        return true;
    return pmi == PMI_X &&
           (loaded(libraries, "libpmix.") ||
            has_pmix_inside(text_or(loaded(libraries, "libmpich."), loaded(libraries, "libmpi."))));
}

static void report_mismatch(struct probe *probe, const char *name, const char *mpi,
                            const struct names *libraries, enum pmi pmi)
{
    static const char *const how[] = {"without a PMI", "with --mpi=pmi2", "with --mpi=pmix"};
    bool is_open_mpi = text_equal(mpi, OPEN_MPI), by_slurm = probe->starter == STARTER_SLURM;
    bool aborts =
        is_open_mpi && loaded(libraries, "libopen-rte.") && env_get(probe->env, "SLURM_JOB_ID");
    /* Under a PMIx launcher, MPICH 4.3 aborts in MPI_Init where 4.0 starts singletons. */
    const char *outcome = aborts ? "MPI_Init fails"
                          : !is_open_mpi && pmi == PMI_X
                              ? "MPI_Init fails, or each runs alone as rank 0 of 1"
                              : "each runs alone as rank 0 of 1";
    const char *option = is_open_mpi || loaded(libraries, "libpmix.") ? "--mpi=pmix" : "--mpi=pmi2";
    struct finding *finding = probe_fail(
        probe, CODE_LAUNCH_MPI_MISMATCH,
        "%s uses %s, but its %" PRId64 " ranks are started %s, so %s", name, mpi, probe->rank_count,
        by_slurm      ? how[pmi]
        : is_open_mpi ? "by MPICH's mpiexec"
                      : "by Open MPI's mpirun",
        outcome);
    if (by_slurm)
        finding_advise(finding, "Start it with: srun %s", option);
    else
        finding_advise(finding, "Use the mpirun that came with its %s, or: srun %s", mpi, option);
    finding_set_subject(finding, name);
    finding_set_text(finding, "program", name);
    finding_set_text(finding, "mpi", mpi);
    finding_set_text(finding, "option", option);
    /* Ranks that run alone succeed, so no exit status can confirm this. */
    if (!aborts || probe->proxy)
        finding_set_text(finding, "certainty", "certain");
}

void mpi_check(struct probe *probe, const char *name, int fd, const struct elf *elf,
               const struct names *libraries, bool starts)
{
    for (size_t i = 0; i < COUNT(fabric_drivers); i++)
        probe->fabric |= loaded(libraries, fabric_drivers[i]) != NULL;
    if (!loaded(libraries, "libmpi") || !elf_mentions(fd, elf, starts_mpi, COUNT(starts_mpi)))
        return;
    bool is_open_mpi = loaded(libraries, "libopen-pal.");
    bool is_mpich = loaded(libraries, "libmpich.") || loaded(libraries, "libmpi.so.12");
    /* A program that loads both has one of them in front, which is not worked out here. */
    const char *mpi = is_open_mpi == is_mpich ? "MPI" : is_open_mpi ? OPEN_MPI : MPICH;
    probe->mpi = probe->mpi ? probe->mpi : mpi;

    enum pmi pmi = pmi_offered(probe);
    if (!starts || probe->request->after_failure || probe->rank_count < 2 || pmi == PMI_OTHER ||
        is_open_mpi == is_mpich)
        return;
    if (!(is_open_mpi ? open_mpi_supports(probe, libraries, pmi)
                      : mpich_supports(probe, libraries, pmi)))
        report_mismatch(probe, name, mpi, libraries, pmi);
}
