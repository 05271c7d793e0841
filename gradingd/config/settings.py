"""The whole config file. With no file, it is the reference machine."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from gradingd.config.attach import Attach
from gradingd.config.chamber import Chamber
from gradingd.config.machine import Machine
from gradingd.config.records import Monitor, Records
from gradingd.config.roller_camera import RollerCamera
from gradingd.config.rollers import RollerRig
from gradingd.config.service import Line, Service
from gradingd.config.table import load_table
from gradingd.errors import InputError
from gradingd.fruit import NOMINAL_DIAMETER_MM


class Config(Machine):
    """Every line is this machine, but for what its entry in `lines` says."""

    chamber: Chamber = Chamber()
    camera: RollerCamera = RollerCamera()
    density_g_cm3: float = Field(default=0.87, ge=0.3, le=1.5)
    records: Records = Records()
    monitor: Monitor = Monitor()
    service: Service = Service()
    lines: tuple[Line, ...] = ()
    attach: Attach = Attach()

    def line(self, number: int) -> Line:
        """Return what one line overrides, which is nothing if it has no entry."""
        return next((line for line in self.lines if line.number == number), Line(number=number))

    def chamber_of(self, number: int) -> Chamber:
        """Return one line's calibration."""
        return self.line(number).chamber or self.chamber

    def rig_of(self, number: int) -> RollerRig:
        """Return the calibration of the camera over rollers whose first line this is."""
        return RollerRig(camera=self.line(number).camera or self.camera, rollers=self.rollers)

    def rigs(
        self, lines: Iterable[int], rig: RollerRig | None = None
    ) -> dict[tuple[int, ...], RollerRig]:
        """Deal lines to cameras in their order. `rig` stands for every camera."""
        rigs, rest = {}, tuple(lines)
        while rest:
            own = rig or self.rig_of(rest[0])
            count = len(own.camera.lines_px)
            rigs[rest[:count]], rest = own, rest[count:]
        return rigs

    def require_room_between_fruit(self, path: Path | None) -> None:
        """Refuse a feed so dense that every frame would show a neighbour.

        A file like that still loads, since it may only set the rate at which photos are fed.
        """
        if self.kind == "rollers":
            return
        along_mm = 1000 * self.belt.pitch_m / 2**0.5
        chambers = (self.chamber, *(line.chamber for line in self.lines if line.chamber))
        windows = (window for chamber in chambers for window in chamber.windows)
        if any(
            window.shows((along_mm, along_mm, 0), NOMINAL_DIAMETER_MM / 2) for window in windows
        ):
            raise InputError(
                f"{path}: belt.speed_m_s and belt.fruit_per_s put fruit "
                f"{1000 * self.belt.pitch_m:.0f} mm apart, so its neighbours would show in the "
                "mirrors, and none could be graded. Speed the belt up, or feed less."
            )

    @model_validator(mode="after")
    def _lines_differ(self) -> Self:
        self._refuse_part("chamber" if self.kind == "rollers" else "camera")
        numbers = [line.number for line in self.lines]
        for number in numbers:
            if numbers.count(number) > 1:
                raise ValueError(f"line {number} has two [[lines]] tables. Merge them.")
        return self


def load_config(path: Path | None) -> Config:
    """Read a config file, and anchor the paths in it to its folder."""
    if path is None:
        return Config()
    config = load_table(Config, path)
    given = config.model_fields_set
    if "kind" not in given and (
        keys := sorted(given & {"rollers", "camera", "load_cell", "outlets"})
    ):
        raise InputError(
            f'{path}: {keys[0]} is set, but kind is not. Add kind = "rollers" at the top.'
        )
    folder = path.absolute().parent
    lines = tuple(
        line.model_copy(
            update={
                "model": line.model and folder / line.model,
                "recipe": line.recipe and folder / line.recipe,
            }
        )
        for line in config.lines
    )
    return config.model_copy(update={"lines": lines, "attach": config.attach.anchored(folder)})
