"""Which CUDA cards torch can use, and why it cannot use the others."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from engine.system import machine

_INSTALL = "pip install --force-reinstall torch"


class Build(NamedTuple):
    """One of torch's published builds."""

    cuda: int  # the major version
    driver: int  # the oldest that runs it
    capabilities: range  # 75 is compute capability 7.5
    command: str


_BUILDS = (
    Build(13, 580, range(75, 1000), _INSTALL),
    Build(
        12, 525, range(50, 100), f"{_INSTALL} --index-url https://download.pytorch.org/whl/cu126"
    ),
)


class Card(NamedTuple):
    number: int  # CUDA's, as --device and --devices take it
    uuid: str
    capability: tuple[int, int]
    usable: bool  # whether this build of torch has kernels for it


def cuda_cards() -> list[Card]:
    """The cards that torch sees: none if CUDA does not start."""
    return _start_cuda()[0]


def freest_card(cards: Sequence[Card], taken: Sequence[str] = ()) -> Card:
    """`taken` has the UUID of each other run's card: one that has just begun uses no memory yet."""
    free = {gpu.uuid: gpu.memory_total - gpu.memory_used for gpu in machine.gpus()}
    return max(cards, key=lambda card: (free.get(card.uuid) or 1) / (1 + taken.count(card.uuid)))


def device_notice(settings: Mapping[str, Any]) -> str:
    """What to tell a user who left the choice of device to us."""
    chosen = settings.get("devices") or settings.get("device", "auto") not in ("auto", "cuda")
    return "" if chosen else why_unused()


def why_unused() -> str:
    """The cause and the remedy if torch cannot use a card, with any command on a second line."""
    (cards, error), gpus, driver = _start_cuda(), machine.gpus(), machine.driver()
    for card in cards:
        if not card.usable:
            name = torch.cuda.get_device_name(card.number)
            cause = "this torch has no kernels for its compute capability, {}.{}"
            return _advice(name, cause.format(*card.capability), card.capability)
    if cards or not (gpus or machine.has_nvidia_card()):
        return ""
    if not gpus:
        cause = f"its driver fails ({driver.error})" if driver.error else "no driver offers it"
        return (
            f"The NVIDIA card cannot be used: {cause}. Install NVIDIA's driver, or reboot after "
            "updating it. In Docker or Slurm, ask for a card with --gpus."
        )
    name, capability = gpus[0].name, gpus[0].capability
    if torch.version.cuda is None:
        return _advice(name, "this torch is the CPU-only build", capability)
    if driver.cuda and driver.cuda < int(torch.version.cuda.partition(".")[0]):
        cause = f"its driver is too old for this torch, which needs CUDA {torch.version.cuda}"
        return _advice(name, cause, capability)
    if not error and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return (
            f"The {name} cannot be used: CUDA_VISIBLE_DEVICES={visible[:50]!r} hides every card. "
            "Unset it or, in Slurm, ask for a card with --gpus."
        )
    cause = f"CUDA does not start ({error or 'it finds no card'})"
    return f"The {name} cannot be used: {cause}. Check nvidia-smi; a reboot may help."


def _advice(name: str, cause: str, capability: tuple[int, int] | None) -> str:
    problem, driver = f"The {name} cannot be used: {cause}.", machine.driver()
    major, minor = capability or (8, 0)
    builds = [build for build in _BUILDS if 10 * major + minor in build.capabilities]
    if not builds:
        return f"{problem} No current torch supports it: use --device cpu."
    for build in builds:
        if not driver.cuda or build.cuda <= driver.cuda:
            return f"{problem} Install one that suits it:\n{build.command}"
    build = builds[0]
    return f"{problem} Update the driver to {build.driver} or newer, then:\n{build.command}"


def _start_cuda() -> tuple[list[Card], str]:
    """The cards, or else torch's error. Counting them only asks the driver, so it proves little."""
    cards = []
    with warnings.catch_warnings(action="ignore"):  # `why_unused` says the same in two lines
        try:
            for number in range(torch.cuda.device_count()):
                capability = torch.cuda.get_device_capability(number)
                uuid = str(torch.cuda.get_device_properties(number).uuid)
                cards.append(Card(number, uuid, capability, _has_kernels(*capability)))
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            return [], str(error).partition("\n")[0][:150]
    return cards, ""


def _has_kernels(major: int, minor: int) -> bool:
    """Kernels (sm_80) run within their major version, and PTX (compute_80) on any later card."""
    built = [arch.partition("_") for arch in torch.cuda.get_arch_list() if "_" in arch]
    for kind, _, version in built:
        theirs = divmod(int(version.rstrip("af")), 10)
        if theirs <= (major, minor) and (kind == "compute" or theirs[0] == major):
            return True
    return not built  # AMD's builds name their cards otherwise
