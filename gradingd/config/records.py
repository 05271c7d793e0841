"""What the service keeps on disk, and where it serves its live page."""

from ipaddress import IPv4Address

from pydantic import Field

from gradingd.config.table import Table


class Records(Table):
    """The ledger is always written. These settings govern pictures and recordings."""

    keep_downgraded: bool = True  # the views of fruit that misses the best grade, or nearly does
    sample_pct: float = Field(default=2, ge=0, le=100)  # the share of the other fruit's views
    views_mb_per_s: float = Field(default=25, ge=1, le=1e6)  # more than this is shed, and counted
    audit_fruit: int = Field(default=100, ge=0, le=2000)  # each lot's random sample
    audit_mb: float = Field(default=2000, ge=0, le=1e9)  # for all lots' samples, beside the budget
    record_streams: bool = False
    budget_mb: float = Field(default=2000, ge=0, le=1e9)  # for views and recordings together
    reserve_mb: float = Field(default=1000, ge=0, le=1e9)  # free space that they must leave


class Monitor(Table):
    """The live page and /metrics."""

    enabled: bool = True
    host: IPv4Address = IPv4Address("127.0.0.1")
    port: int = Field(default=8368, ge=0, le=65535)  # 0 takes any free port, and logs it
