"""A sandbox node's stand-in GPUs. tests/README.md lists the keys."""
from pathlib import Path


class Gpus:
    """Made by `Cluster.gpus`. `root` is the node's /var/tmp/root, as seen from outside."""

    def __init__(self, node, root):
        self.node, self.root = node, Path(root)
        self.file = self.root / "nvml"
        self.healthy = self.file.read_text()

    def write(self, text):
        self.file.with_suffix(".new").write_text(text)
        self.file.with_suffix(".new").replace(self.file)

    def set(self, index, **values):
        """Changes readings of one GPU, all at once. None makes a reading unsupported."""
        prefix = "" if index is None else f"{index}."
        self.write(self.file.read_text() + "".join(
            f"{prefix}{key} {'none' if value is None else value}\n"
            for key, value in values.items()))

    def set_driver(self, **values):
        """Changes the driver, or a reading of every GPU."""
        self.set(None, **values)

    def reset(self):
        """Makes the driver and every GPU healthy again."""
        self.write(self.healthy)

    def pci(self, index):
        return f"0000:{0x18 + index:02x}:00.0"

    def uuid(self, index):
        return f"GPU-5fd4a1c0-0000-4000-8000-{int(self.node[1:]):06x}{index:06x}"

    def device(self, index):
        """The GPU's folder in sysfs."""
        return self.root / "sys/bus/pci/devices" / self.pci(index)
