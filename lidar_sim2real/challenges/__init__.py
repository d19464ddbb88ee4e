"""Each benchmark's rules, entry, score and report, behind one interface."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from lidar_sim2real.errors import InputError, unknown_name

if TYPE_CHECKING:
    from lidar_sim2real.challenges.base import Challenge

SHIPPED = {"lumpi": "urbantwin.UrbanTwin", "apollo": "apollo.Apollo", "kitti_flow": "kitti_flow.KittiFlow"}
# `validation=PATH` is short for this option. It needs a name of its own, as an experiment has `validation` settings.
VALIDATION_SET = "validation_set"


def find_challenge(name: str) -> "Challenge":
    """A shipped name, or the dotted path of a `Challenge` subclass."""
    from lidar_sim2real.challenges.base import Challenge

    if name not in SHIPPED and "." not in name:
        raise unknown_name("challenge", name, SHIPPED)
    try:
        found = resolve_name(f"{__name__}.{SHIPPED[name]}" if name in SHIPPED else name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"challenge={name} can't be imported: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, Challenge)):
        raise InputError(f"challenge={name} is not a subclass of lidar_sim2real.challenges.base.Challenge.")
    return found()


def own_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` without those of other challenges, which may only be given if they are off or empty."""
    from lidar_sim2real.settings.arguments import parameters_of

    own = parameters_of(find_challenge(name).submit)
    kept = dict(options)
    if "validation" in kept and "validation" not in own and VALIDATION_SET in own:
        kept[VALIDATION_SET] = kept.pop("validation")
    for option in options.keys() - own.keys():
        owners = [other for other in SHIPPED if option in parameters_of(find_challenge(other).submit)]
        if owners and options[option] and option != "seed":
            raise InputError(f"{option}= is an option of challenge={owners[0]}, not of challenge={name}.")
        if owners:
            del kept[option]
    return kept
