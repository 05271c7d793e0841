"""What a simulated crop is made of."""

import math
from typing import Annotated

from pydantic import Field, field_validator

from gradingd.config.table import Table
from hwsim.fruit.looks import VARIETIES

RIPE_VARIETIES = tuple(name for name in VARIETIES if name != "lime")

Share = Annotated[float, Field(ge=0, le=1)]


class Crop(Table):
    """The defaults are the reference crop."""

    shares: tuple[Share, Share, Share] = (0.7, 0.2, 0.1)  # of grades I, II and III
    every_view_blemished: bool = False
    density_g_cm3: float = Field(default=0.87, ge=0.3, le=1.5)
    density_scatter: float = Field(default=0.02, ge=0, le=0.1)
    varieties: tuple[str, ...] = Field(
        default=("valencia", "navel", "shamouti", "blood", "mandarin"), min_length=1
    )

    @field_validator("shares")
    @classmethod
    def _shares_add_up(cls, shares: tuple[float, float, float]) -> tuple[float, float, float]:
        if not math.isclose(sum(shares), 1, abs_tol=0.011):
            raise ValueError(f"the shares of I, II and III must add up to 1, not {sum(shares):g}.")
        return shares

    @field_validator("varieties")
    @classmethod
    def _varieties_exist(cls, varieties: tuple[str, ...]) -> tuple[str, ...]:
        for name in varieties:
            if name not in RIPE_VARIETIES:
                fault = "is too green to reach grade I" if name in VARIETIES else "is no variety"
                raise ValueError(f"{name!r:.60} {fault}. Choose from {', '.join(RIPE_VARIETIES)}.")
        return varieties
