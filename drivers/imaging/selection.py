"""Chooses one kidney, its tumours and its companions from a segmentation's structures."""

from collections.abc import Iterable

import numpy as np

from calibration.errors import InputError
from drivers.imaging.kidneys import (
    is_plausible,
    length_mm,
    organs_in,
    pair_by_side,
    parts_touching,
    require_millimetres,
)
from drivers.imaging.meshes import joined
from drivers.imaging.plan import KIDNEY, TUMOUR, Plan, Side, Surface
from drivers.imaging.structures import Structure

MAX_EXTRAS = 12
"""With more, the file is an atlas of the body, most of which does not move with the kidney."""
NEIGHBOURHOOD_MM = 20.0
MAX_NAME_BYTES = 20
"""OpenIGTLink cuts a device's name here."""
_RESERVED_NAMES = (KIDNEY, TUMOUR, "Instrument")
_LISTED = 12


def choose_plan(
    structures: list[Structure], *, side: Side, kidney: str | None = None, tumour: str | None = None
) -> Plan:
    """`kidney` and `tumour` are names or labels; without them, names and then sizes decide."""
    if side not in ("left", "right"):
        raise InputError(f"the side is {side!r}; give left or right")
    chosen = _find(structures, kidney) if kidney else _default_kidney(structures, side)
    require_millimetres(chosen.title, chosen.corners_mm)
    surface, of_a_pair = _kidney_surface(chosen, side, was_asked_for=bool(kidney))
    if not kidney:
        _require_certain(chosen, surface, structures, side, tumour_given=bool(tumour))
    tumours = [_find(structures, tumour)] if tumour else _default_tumours(structures, chosen)
    if chosen in tumours:
        raise InputError(f"{chosen.title} cannot be kidney and tumour; give both, differently")
    parts = [part for one in tumours for part in parts_touching(one.surface, surface)]
    if tumour and not parts and not of_a_pair:
        parts = [tumours[0].surface]
    rest = [one for one in structures if one is not chosen and one not in tumours]
    return Plan(surface, side, joined(parts) if parts else None, _extras(rest, surface, side))


def _find(structures: list[Structure], wanted: str) -> Structure:
    def plain(name: str) -> list[str]:
        return name.casefold().replace("_", " ").split()

    wanted = str(wanted)
    matches = (
        [one for one in structures if one.title == wanted]
        or [one for one in structures if plain(one.title) == plain(wanted)]
        or [one for one in structures if str(one.label) == wanted.strip()]
    )
    if len(matches) > 1:
        raise InputError(f"{wanted!r} is ambiguous, matching {_listed(matches)}; give one's name")
    if not matches:
        raise InputError(f"it has no structure {wanted!r}; choose from {_listed(structures)}")
    return matches[0]


def _listed(structures: list[Structure]) -> str:
    titles = [repr(one.name) if one.name else str(one.label) for one in structures[:_LISTED]]
    more = len(structures) - _LISTED
    return ", ".join(titles) + (f" and {more} more (see `sweepguide plan`)" if more > 0 else "")


def _by_convention(structures: list[Structure]) -> dict[int | None, Structure]:
    """The structures by label, if they are an unnamed 1, or 1 and 2."""
    by_label = {one.label: one for one in structures if one.is_unnamed}
    is_conventional = len(by_label) == len(structures) and set(by_label) in ({1}, {1, 2})
    return by_label if is_conventional else {}


def _default_kidney(structures: list[Structure], side: Side) -> Structure:
    named = [one for one in structures if one.is_kidney]
    candidates = [one for one in named if one.named_side in (side, None)] or named
    if len(candidates) > 1:
        raise InputError(f"the kidney is ambiguous: {_listed(candidates)}; choose with --kidney")
    if candidates:
        return candidates[0]
    if by_label := _by_convention(structures):
        return by_label[1]
    if len(structures) == 1 and structures[0].label is None and not structures[0].is_tumour:
        return structures[0]
    raise InputError(
        f"it does not say which structure is the kidney; give --kidney one of {_listed(structures)}"
    )


def _kidney_surface(chosen: Structure, side: Side, *, was_asked_for: bool) -> tuple[Surface, bool]:
    """Also whether the structure held both kidneys."""
    if chosen.is_kidney and chosen.named_side not in (side, None):
        raise InputError(f"{chosen.title!r} is not the {side} kidney; check --side and --kidney")
    organs = organs_in(chosen.surface)
    if len(organs) == 1:
        return organs[0], False
    if pair := pair_by_side(organs):
        return pair[side], True
    if was_asked_for and not (chosen.is_kidney or chosen.is_unnamed):
        return chosen.surface, False
    raise InputError(
        f"the kidney is ambiguous: {chosen.title} has {len(organs)} large parts that are not a "
        "left and a right kidney; give the kidney a label of its own"
    )


def _require_certain(
    chosen: Structure, kidney: Surface, structures: list[Structure], side: Side, tumour_given: bool
) -> None:
    """Check a choice that was ours, not the user's."""
    if not chosen.is_kidney and not is_plausible(kidney):
        raise InputError(
            f"{chosen.title} is {kidney.volume_ml:.0f} ml and {length_mm(kidney):.0f} mm long, "
            "implausible for a kidney; check the labels and units, or insist with --kidney"
        )
    second = _by_convention(structures).get(2)
    if second and not tumour_given and not parts_touching(second.surface, chosen.surface):
        looks = "like the other kidney" if is_plausible(second.surface) else "too far for a tumour"
        raise InputError(
            f"the kidney is ambiguous: label 2 lies apart from label 1 and looks {looks}; "
            "choose with --kidney and --tumour"
        )
    for other in structures:
        if other.is_kidney and other.named_side not in (side, None):
            toward_right_mm = kidney.points_mm[:, 0].mean() - other.corners_mm[:, 0].mean()
            if (toward_right_mm > 0) != (side == "right"):
                raise InputError(
                    f"{chosen.title!r} lies on the wrong side of {other.title!r}, so the names are "
                    "swapped or the plan is mirrored; check its orientation and export it again"
                )


def _default_tumours(structures: list[Structure], kidney: Structure) -> list[Structure]:
    by_label = _by_convention(structures)
    if by_label.get(1) is kidney and 2 in by_label:
        return [by_label[2]]
    return [one for one in structures if one.is_tumour and one is not kidney]


def _extras(rest: list[Structure], kidney: Surface, side: Side) -> dict[str, Surface]:
    rest = [one for one in rest if not (one.is_renal and one.named_side not in (side, None))]
    if len(rest) > MAX_EXTRAS:
        rest = [one for one in rest if _belongs_with(one, kidney)][:MAX_EXTRAS]
    extras: dict[str, Surface] = {}
    for one in rest:
        surface = one.mesh or one.surface
        may_be_the_other_kidney = (one.is_unnamed or one.is_kidney) and is_plausible(surface)
        if not may_be_the_other_kidney or parts_touching(surface, kidney):
            extras[_console_name(one.title, [*_RESERVED_NAMES, *extras])] = surface
    return extras


def _belongs_with(one: Structure, kidney: Surface) -> bool:
    """Whether its name says so, and it comes near."""
    reaches_up = one.corners_mm.max(axis=0) >= kidney.points_mm.min(axis=0) - NEIGHBOURHOOD_MM
    reaches_down = one.corners_mm.min(axis=0) <= kidney.points_mm.max(axis=0) + NEIGHBOURHOOD_MM
    return (one.is_renal or one.is_vessel_or_margin) and bool(np.all(reaches_up & reaches_down))


def _console_name(title: str, taken: Iterable[str]) -> str:
    """The title, cut and numbered until a console and a file system can tell it from the rest."""
    used = {name.casefold() for name in taken}
    text = "".join(filter(str.isprintable, title)).strip() or "Structure"
    endings = ("", *(f" {number}" for number in range(2, len(used) + 2)))
    names = (
        text.encode()[: MAX_NAME_BYTES - len(ending)].decode(errors="ignore").rstrip() + ending
        for ending in endings
    )
    return next(name for name in names if name.casefold() not in used)
