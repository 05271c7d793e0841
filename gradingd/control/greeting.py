"""What a Hello may ask for, and which messages may follow it."""

from gradingd.config.settings import Config
from gradingd.protocol.machine import (
    VERSION,
    BeltReport,
    CameraFrame,
    EjectAck,
    EncoderReport,
    EndOfFrames,
    Fired,
    Frame,
    FullOutlets,
    Hello,
    MachineFault,
    Trigger,
    ValveAck,
    ValveReport,
    Voided,
    Weight,
)

_BEYOND_M = 1.0  # past the last ejector, a count must still tell ahead from behind


def misfit(hello: Hello, config: Config) -> str | None:
    """Return why this machine cannot be served, if it cannot."""
    if not 1 <= hello.version <= VERSION:
        return f"The machine speaks protocol version {hello.version}, not 1 to {VERSION}."
    encoder, is_followed = hello.encoder, hello.frames == "camera"
    if hello.version == 1 and (encoder or is_followed or hello.weighs or not hello.ejects):
        return "The Hello has fields of protocol version 2. Give version=2."
    if is_followed and encoder and config.kind != "rollers":
        return (
            "The machine has rollers, but the service is set up for mirrors. "
            "Start it with --config and a file such as config/rollers.toml."
        )
    if is_followed and not encoder and hello.ejects:
        return "Fruit that is followed with no encoder cannot be ejected. Give ejects=false."
    if hello.weighs and not (is_followed and encoder):
        return "Only carriers can be weighed. Give an encoder and a camera's frames, or no weights."
    least_m = 2 * (config.ejectors[-1].distance_m + _BEYOND_M)
    if encoder and (wrap_m := encoder.wrap / encoder.counts_per_m) < least_m:
        return (
            f"The encoder wraps every {wrap_m:.3g} m, but commands need {least_m:.3g} m. "
            "Use a wider counter, or fewer counts a metre."
        )
    return None


def expected(hello: Hello) -> frozenset[type]:
    """Return the types of message that a machine has declared."""
    kinds: set[type] = {ValveReport}
    kinds |= {EncoderReport, EjectAck, Fired} if hello.encoder else {BeltReport, ValveAck}
    kinds |= {CameraFrame, EndOfFrames} if hello.frames == "camera" else {Frame, Trigger}
    if hello.encoder:
        kinds.add(Trigger)
    if hello.weighs:
        kinds.add(Weight)
    if hello.version >= 2:
        kinds |= {FullOutlets, MachineFault, Voided}
    return frozenset(kinds)
