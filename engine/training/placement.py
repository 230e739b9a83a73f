"""Where a run trains, given the cards and cores that this user's other runs have taken."""

import msgspec
from msgspec.structs import replace

from engine.config.schema import HardwareConfig
from engine.errors import UserError
from engine.runs.folder import Run
from engine.runs.records import Status
from engine.runs.registry import live_runs
from engine.runs.writer import RunWriter
from engine.system.cache import using
from engine.system.cards import cuda_cards, device_notice
from engine.system.hardware import best_precision, choose_device, resolve_hardware
from engine.system.paths import cache_folder
from engine.training.ranks import own_rank_info


def reserve_device(writer: RunWriter, wanted: HardwareConfig | None = None) -> str:
    """Choose the run's device, and say so in its status, so that later runs choose another."""
    wanted, ranks = wanted or _asked(writer.run), own_rank_info()
    device = choose_device(wanted.device, wanted.devices)
    notice = device_notice(writer.run.manifest().settings)
    if notice and notice != writer.status.device_notice:
        writer.log(notice)
    if device.type != "cuda":
        writer.update(device_notice=notice)
        return str(device)
    with using(cache_folder() / "cards"):  # runs that start together choose one after another
        taken = [card for status in _neighbours(writer.run) for card in status.cards]
        device = choose_device(wanted.device, wanted.devices, taken)
        if wanted.devices:
            numbers = [int(number) for number in wanted.devices.split(",")]
        else:
            numbers = (
                list(range(ranks.local_world_size)) if ranks.world_size > 1 else [device.index]
            )
        cards = [card.uuid for card in cuda_cards() if card.number in numbers]
        writer.update(cards=tuple(cards), device_notice=notice)
    return str(device)


def hardware_on_resume(writer: RunWriter, recorded: HardwareConfig) -> HardwareConfig:
    """As recorded, unless that does not suit this machine. A card that we chose is chosen anew."""
    asked = _asked(writer.run)
    if recorded.device.startswith("cuda") and asked.device in ("auto", "cuda"):
        recorded = replace(recorded, device="cuda")
    try:
        device = reserve_device(writer, recorded)
    except UserError:
        device, recorded = reserve_device(writer), asked
    if recorded.precision == "bf16" and best_precision(choose_device(device)) != "bf16":
        recorded = replace(recorded, precision=asked.precision, threads=asked.threads)
    sharing = runs_sharing_cores(writer.run) * own_rank_info().local_world_size
    return resolve_hardware(replace(recorded, device=device), sharing)


def runs_sharing_cores(run: Run) -> int:
    """This one included."""
    return 1 + sum(status.state in ("preparing", "training") for status in _neighbours(run))


def _neighbours(run: Run) -> list[Status]:
    """Of the other live runs on this machine. A shared home lists other machines' too."""
    others = [other for other in live_runs() if other.path != run.path.resolve()]
    return [other.status() for other in others if not other.is_elsewhere()]


def _asked(run: Run) -> HardwareConfig:
    return msgspec.convert(run.manifest().settings, HardwareConfig)
