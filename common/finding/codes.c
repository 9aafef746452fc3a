#include "finding/codes.h"

#include "base/text.h"

#define HAVE_IT .other_one = "has it", .other_many = "have it"
#define ARE_FINE .other_one = "is fine", .other_many = "are fine"

const struct code codes[] = {
    {"launch.not-found", "the program is not there", HAVE_IT},
    {"launch.not-executable", "the program cannot be executed", ARE_FINE},
    {"launch.bad-interpreter", "the program's interpreter cannot be started", ARE_FINE},
    {"launch.missing-library", "a library is missing", HAVE_IT},
    {"launch.missing-version", "a library lacks a symbol version", HAVE_IT},
    {"launch.wrong-arch", "the program is for another architecture", ARE_FINE},
    {"launch.corrupt", "the program or a library is damaged", ARE_FINE},
    {"launch.no-workdir", "the working directory is not there", HAVE_IT},
    {"launch.mpi-mismatch", .meaning = "the ranks are started in a way that their MPI cannot use",
     .of_whole_step = true},
    {"launch.stuck-filesystem", "a filesystem does not answer", ARE_FINE},
    {"launch.differs", .meaning = "the program or a library is not the same build on all nodes"},
    {"launch.memory", "the node has less memory available than was granted", ARE_FINE},
    {"launch.fabric", "the fabric lacks something that the step needs", ARE_FINE},
    {"launch.no-check-in", .meaning = "some tasks have not started"},
    {"launch.step-blocked", .meaning = "an srun waits for resources that its parent step holds"},

    {"crash.signal", .meaning = "a rank died of a signal"},
    {"crash.oom", .meaning = "a process was killed for want of memory"},
    {"crash.exit", .meaning = "a rank exited with an error"},

    {"binding.ok", .meaning = "the ranks are well placed"},
    {"binding.shared-core", .meaning = "ranks share a core while others idle"},
    {"binding.oversubscribed", .meaning = "busy threads outnumber the CPUs that they may use"},
    {"binding.unbound", .meaning = "ranks float across NUMA nodes"},
    {"binding.split-numa", .meaning = "a rank straddles NUMA nodes needlessly"},
    {"binding.remote-memory", .meaning = "a rank's memory is far from its CPUs"},
    {"binding.not-as-asked", .meaning = "a rank's CPUs are not those that were asked for"},

    {"hang.deadlock", .meaning = "ranks wait for each other, and never can go on"},
    {"hang.dead-rank", .meaning = "ranks wait for one that has died"},
    {"hang.stalled", .meaning = "no rank makes progress"},
    {"hang.blocked-io", .meaning = "a rank is blocked in a filesystem"},
    {"hang.stopped", .meaning = "a rank has been stopped by a signal"},
    {"hang.waiting", .meaning = "ranks wait for one that may yet come"},
    {"hang.recovered", .meaning = "a job that was stuck has gone on"},

    {"memory.low", "little memory is available", .check = "memory"},
    {"memory.missing", "some of the memory is missing", .check = "capacity"},
    {"memory.fragmented", "the free memory is in small pieces", .check = "fragmentation"},
    {"memory.hugepages", "huge pages are missing or held", .check = "hugepages"},
    {"memory.pressure", "the idle node stalls for memory, or swaps", .check = "pressure"},
    {"memory.overcommit", "jobs cannot allocate what is available", .check = "overcommit"},
    {"memory.leak", "the memory in use between jobs keeps growing", .check = "leak"},
    {"memory.ecc", "the memory has had errors", .check = "ecc"},
    {"bigphys.low", "the bigphys pool is too small", .check = "bigphys", .shared = "bigphys"},
    {"bigphys.fragmented", "the bigphys pool is fragmented", .check = "bigphys",
     .shared = "bigphys"},
    {"fabric.link", "a fabric port is down or slow", .check = "fabric", .shared = "fabric"},
    {"fabric.errors", "a fabric port has errors, or flaps", .check = "counters",
     .shared = "fabric"},
    {"fabric.carrier", "an Ethernet link is down, or flaps", .check = "ethernet",
     .shared = "ethernet"},
    {"fabric.contexts", "hfi1 contexts are held with no job running", .check = "contexts"},
    {"fabric.memlock", "slurmd may lock too little memory", .check = "memlock"},
    {"fabric.shm-full", "/dev/shm is full", .check = "shm"},
    {"process.unkillable", "a process is stuck in the kernel", .check = "processes"},
    {"process.stray", "a job left processes behind", .check = "processes"},
    {"hardware.machine-check", "the CPU has had an uncorrected error", .check = "kernel-log"},
    {"hardware.memory-error", "the kernel has logged an uncorrected memory error",
     .check = "kernel-log"},
    {"hardware.pcie", "a PCIe device has had an uncorrected error", .check = "kernel-log"},
    {"hardware.adapter", "a fabric adapter has had an error", .check = "kernel-log",
     .shared = "fabric"},
    {"hardware.gpu", "a GPU has had an error of its own", .check = "kernel-log"},
    {"hardware.disk", "a disk or its controller has had an error", .check = "kernel-log"},
    {"hardware.corrected", "the hardware keeps correcting errors", .check = "kernel-log"},
    {"kernel.read-only", "a local filesystem has shut down or turned read-only after an error",
     .check = "kernel-log"},
    {"kernel.filesystem", "a local filesystem has reported corruption", .check = "kernel-log"},
    {"kernel.oom", "the node has run out of memory", .check = "kernel-log"},
    {"kernel.allocation", "the kernel could not allocate pages", .check = "kernel-log"},
    {"kernel.hung-task", "a task has been blocked for minutes", .check = "kernel-log"},
    {"kernel.lockup", "a CPU has been stuck in the kernel", .check = "kernel-log"},
    {"kernel.link-down", "a network link has gone down", .check = "kernel-log"},
    {"kernel.lustre", "the node has lost touch with Lustre", .check = "kernel-log"},
    {"kernel.gpfs", "the node has lost its GPFS lease", .check = "kernel-log"},
    {"kernel.nfs", "an NFS server has not answered", .check = "kernel-log"},
    {"kernel.gpu-fault", .meaning = "a program has faulted on a GPU"},
    {"kernel.job-oom", .meaning = "a process has met its memory limit"},
    {"fs.missing", "a filesystem is not mounted", .check = "mounts"},
    {"fs.wrong-mount", "a mount has the wrong type, source or access", .check = "mounts"},
    {"fs.read-only", "a filesystem is read-only", .check = "mounts"},
    {"fs.stale", "a filesystem is mounted, but does not answer", .check = "mounts"},
    {"fs.full", "a filesystem is short of space", .check = "mounts"},
    {"fs.inodes", "a filesystem is short of inodes", .check = "mounts"},
    {"fs.file-missing", "an expected file is missing", .check = "files"},
    {"fs.file-wrong", "a file has the wrong type, owner, mode or size", .check = "files"},
    {"service.down", "an expected service does not run", .check = "services"},
    {"hardware.link", "an expected link is down or missing", .check = "links", .shared = "fabric"},
    {"hardware.link-rate", "a link is slower than expected", .check = "links"},
    {"hardware.cpus", "the CPUs are not as many as expected", .check = "hardware"},
    {"hardware.gpus", "the GPUs are not as many as expected", .check = "hardware"},
    {"hardware.memory", "the memory is not of the expected size", .check = "hardware"},
    {"hardware.swap", "the swap space is not of the expected size", .check = "hardware"},
    {"hardware.free-memory", "little memory and swap is free", .check = "hardware"},
    {"hardware.load", "the load is above the site's limit", .check = "hardware"},
    {"script.failed", "a site script fails", .check = "scripts"},
    {"script.warning", "a site script warns", .check = "scripts"},
    {"check.truncated", .meaning = "a node has more findings than its report holds"},
    {"check.unknown", .meaning = "a check could not be made"},

    {"node.failing", .meaning = "a hunt has shown that the node makes a program fail"},
    {"node.failing-pair", .meaning = "a hunt has shown that two nodes fail together"},
    {"node.slow", .meaning = "the probe found a node or a link much slower than its peers"},
    {"hunt.nowhere", .meaning = "the program passed every run"},
    {"hunt.everywhere", .meaning = "the program fails on any nodes"},
    {"hunt.needs-many", .meaning = "the program fails, but on no one or two nodes"},
    {"hunt.unfinished", .meaning = "the hunt was interrupted, or used up its budget"},
    {"sweep.nodes", .meaning = "particular nodes explain the failures"},
    {"sweep.size", .meaning = "the program fails past some size"},
    {"sweep.chance", .meaning = "each node adds a chance of failure"},
    {"sweep.anywhere", .meaning = "the program fails whatever its size"},
    {"sweep.unclear", .meaning = "two explanations fit the failures alike"},
    {"sweep.clean", .meaning = "no run failed"},

    {"node.silent", .meaning = "the node's daemon does not report"},
    {"node.odd-one-out", .meaning = "the node differs from others of its kind"},
    {"node.relapsing", .meaning = "the node keeps failing, and waits for a person"},
    {"node.bad-config", .meaning = "the node's daemon runs on its last good config"},
    {"module.failing", .meaning = "the nodes of a module fail together"},
    {"node.suspect", .meaning = "more jobs fail on the node than chance allows"},
    {"module.suspect", .meaning = "more jobs fail on the module than chance allows"},
    {"module.left-out", .meaning = "a chassis or switch cannot be used as a module"},
    {"node.unmended", .meaning = "a reboot has not mended the node, which waits for a person"},
    {"node.script-failed", .meaning = "the site's Prolog or Epilog failed on a drained node"},
    {"admin.drain", .meaning = "an admin drained the node through Rollcall"},
    {"drain.limit", .meaning = "Rollcall has reached a limit on draining"},
    {"drain.failed", .meaning = "Slurm refused a drain or a return"},
    {"hub.no-slurm", .meaning = "the hub cannot reach slurmctld"},
    {"hub.cut-off", .meaning = "the hub hears from none of its nodes"},
    {"hub.database-lost", .meaning = "the hub's database was deleted, replaced or truncated"},
    {"hub.database-recovered", .meaning = "the hub has saved its database again after a loss"},
    {"hub.damaged", .meaning = "the hub's database is damaged"},
    {"hub.cannot-store", .meaning = "the hub cannot write to its database"},
    {"hub.bad-config", .meaning = "the hub runs on its last good config"},
    {"hub.no-notify", .meaning = "the hub cannot deliver its notifications"},

    {"doctor.config", .meaning = "rollcall.conf is missing, wrong or open to the wrong users"},
    {"doctor.munge", .meaning = "munge does not work here, or has another key than the hub's"},
    {"doctor.plugin", .meaning = "plugstack.conf does not load the plugin as it should"},
    {"doctor.plugin-release", .meaning = "the plugin is built for another release of Slurm"},
    {"doctor.daemon", .meaning = "rollcalld does not work on this node"},
    {"doctor.hub", .meaning = "the hub cannot be reached, or cannot do its work"},
    {"doctor.drain", .meaning = "Slurm does not let the hub drain"},
    {"doctor.clock", .meaning = "a clock differs from the hub's"},
    {"doctor.modules", .meaning = "the modules do not match Slurm's nodes"},
    {"doctor.nodes", .meaning = "some nodes' daemons do not report as they should"},
};

const size_t code_table_size = COUNT(codes);

const struct code *code_find(const char *name)
{
    static const struct code unknown = {.meaning = "something is wrong"};
    for (size_t i = 0; i < code_table_size; i++)
        if (text_equal(codes[i].name, name))
            return &codes[i];
    return &unknown;
}

bool code_check_is_shared(const char *check)
{
    for (size_t i = 0; i < code_table_size; i++)
        if (codes[i].shared && text_equal(codes[i].check, check))
            return true;
    return false;
}
