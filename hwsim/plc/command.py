"""hwsim plc"""

from gradingd.cli.options import ConfigOption


def plc(config: ConfigOption = None) -> None:
    """Serve the machine file's PLC on loopback, with a belt that stands, until Ctrl-C."""
    import asyncio

    from gradingd.config.settings import load_config
    from gradingd.drivers.wiring import camera_mounts
    from hwsim.plc.bench import Bench
    from hwsim.rig import Rig
    from hwsim.scenario import Scenario

    settings = load_config(config)
    lines = tuple(line for mount in camera_mounts(settings) for line in mount.lines)
    asyncio.run(Bench(Rig(settings, Scenario(), 0, lines or (1,)), None, {}).run())
