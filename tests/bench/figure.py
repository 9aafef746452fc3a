"""What a benchmark gives, and the statistics that benchmarks share."""
import math
import statistics
from dataclasses import asdict, dataclass
from typing import NamedTuple, Sequence


@dataclass(frozen=True)
class Figure:
    """Less is better: the target is the most that `value` may be."""
    name: str
    value: float
    target: float
    unit: str
    detail: str

    @property
    def met(self) -> bool:
        return self.value <= self.target

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"met": self.met}

    def __str__(self) -> str:
        return (f"{self.name}: {self.value:.4g} {self.unit}, target at most {self.target:g}: "
                f"{'met' if self.met else 'MISSED'}\n  {self.detail}")


class Spread(NamedTuple):
    median: float
    quartiles: tuple[float, float]
    interval: tuple[float, float]

    def __str__(self) -> str:
        return ("quartiles {:.3f} to {:.3f}, 95% interval of the median {:.3f} to {:.3f}"
                .format(*self.quartiles, *self.interval))


def spread(samples: Sequence[float]) -> Spread:
    """The interval is the sign test's, which assumes no distribution. It needs six samples."""
    ordered, count = sorted(samples), len(samples)
    outside = 0
    while sum(math.comb(count, below) for below in range(outside + 2)) / 2 ** count <= 0.025:
        outside += 1
    lower, median, upper = statistics.quantiles(ordered, method="inclusive")
    return Spread(median, (lower, upper), (ordered[outside], ordered[-1 - outside]))
