"""A sandbox in a clean Debian root with only Slurm and munge. Each host has its own packages."""
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from built import WORK
from harness import DEADLINE, USER, Cluster, Process

SANDBOX = "/checkout/scripts/sandbox"
DAEMONS = {"head": "rollcall-hub", "n1": "rollcalld", "n2": "rollcalld"}
PACKAGES = {"rollcall-hub": "rollcall-hub", "rollcalld": "rollcall-node"}

# The sandbox's own folder, in /var/lib, stays shared. /etc/slurm is a link into it.
SEPARATE = """
mkdir -p /var/lib/rollcall /var/lib/systemd /run/systemd/system
for folder in /usr /etc /var/cache /var/log /var/lib/apt /var/lib/dpkg /var/lib/systemd \
    /var/lib/rollcall; do
    own=/var/tmp/own$folder
    mkdir -p $own/upper $own/work
    mount -t overlay -o lowerdir=$folder,upperdir=$own/upper,workdir=$own/work own $folder
done
cp /etc/slurm/hosts /etc/hosts
"""


class CleanCluster(Cluster):
    def __init__(self, init):
        super().__init__(Path(f"/proc/{init}/root/tmp"), size=2)
        self.enter = ("nsenter", "--target", init, "--mount", "--pid", "--net", "--wdns=/tmp",
                      "env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive")

    def sandbox(self, *arguments):
        return Process(*self.enter, SANDBOX, *arguments)

    def start(self, *command, user="root", env=None):
        return self.sandbox("run", "--user", user, *command)

    def on(self, host, script, stdin=""):
        return self.sandbox("on", host, "sh", "-ec", script).finish(stdin, 10 * DEADLINE).ok().out

    def everywhere(self, action):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(action, DAEMONS))

    def install(self, host, build):
        """Installs the host's share of the packages in WORK/build."""
        self.on(host, f"cd /work/{build}; apt-get install --yes "
                      f"./rollcall_*.deb ./{PACKAGES[DAEMONS[host]]}_*.deb")

    def is_running(self, host):
        return self.on(host, f"systemctl is-active {DAEMONS[host]} && echo yes || true") == "yes\n"

    def submit(self, script):
        """Starts a batch job on n1, and returns its id. Its output is in `folder`, as ID.out."""
        return self.run("sbatch", "--parsable", "--output=%j.out", "--nodelist=n1",
                        f"--wrap={script}", user=USER).ok().out.strip()


@contextmanager
def clean_cluster(scratch):
    root = Process("unshare", "--mount", "--pid", "--net", "--fork", "--kill-child",
                   Path(__file__).with_name("enter-root"), WORK, scratch)
    try:
        pid = root.expect("ready").child.pid
        cluster = CleanCluster(Path(f"/proc/{pid}/task/{pid}/children").read_text().strip())
        cluster.sandbox("up", "--bare", "--nodes", 2).finish().ok()
        cluster.on_each(DAEMONS, SEPARATE)
        yield cluster
        print(*cluster.on_each(DAEMONS, "cat /var/log/rollcall*.log || true"), sep="\n")
    finally:
        root.finish()
