"""gradingd check"""

import json

from gradingd.cli.options import ConfigOption, JsonOption, ModelOption, RecipeOption


def check(
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the machine file, models and recipes, alone and against each other."""
    from gradingd.config.settings import load_config
    from gradingd.control.recipe_review import describe_grades, find_doubts
    from gradingd.control.recipe_sources import Sources
    from gradingd.drivers.wiring import camera_mounts
    from gradingd.vision.model_header import read_header

    machine, given = load_config(config), Sources(model, recipe)
    machine.require_room_between_fruit(config)
    camera_mounts(machine)
    own = [
        (line.number, given.on_line(line)) for line in machine.lines if line.model or line.recipe
    ]
    checked = []
    for line, sources in [(None, given), *own]:
        header = read_header(sources.model)
        checked.append((line, header, sources.load_recipe(header.taught, machine.exits)))

    warnings = 0
    for line, header, loaded in checked:
        grades, doubts = describe_grades(loaded, header.taught), find_doubts(loaded, header.taught)
        warnings += len(doubts)
        if as_json:
            names = {"line": line, "model": header.hash, "recipe": loaded.hash}
            names |= {"model_name": header.stored.name, "recipe_name": loaded.name}
            print(json.dumps({"event": "check", **names, "grades": grades, "warnings": doubts}))
        else:
            whose = f"Line {line}" if line else "Other lines" if checked[1:] else "Every line"
            shown = (_named(header.hash, header.stored.name), _named(loaded.hash, loaded.name))
            print("{}: model {}, recipe {}".format(whose, *shown))
            print(*(f"  {grade}" for grade in grades), sep="\n")
            for doubt in doubts:
                print(f"  Warning: {doubt}")
    if not as_json:
        ending = f"{warnings} warning{'s' * (warnings > 1)}" if warnings else "no warnings"
        print(f"OK, with {ending}. Lane {machine.default_lane} is the default lane.")


def _named(content_hash: str, name: str | None) -> str:
    return f"{content_hash} ({name!r})" if name else content_hash
