"""What the operator has set."""

from dataclasses import dataclass


@dataclass
class Options:
    imports: list[str]
    eager_namespaces: list[str]
    memory_cap: int
    gpu: int | None
