"""Choosing a card, and naming one that torch cannot use, with a made-up driver and torch build."""

from types import SimpleNamespace

import pynvml
import pytest
import torch
from run_helpers import new_run, train

from engine.config.schema import HardwareConfig
from engine.errors import UserError
from engine.runs import locks
from engine.runs.control import claim
from engine.runs.writer import RunWriter
from engine.system import machine
from engine.system.cards import why_unused
from engine.system.doctor import examine
from engine.system.hardware import best_precision, choose_device
from engine.training.placement import hardware_on_resume, reserve_device

GIB = 1 << 30
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
DEFAULT_BUILD = "\npip install --force-reinstall torch"
OLDER_BUILD = f"{DEFAULT_BUILD} --index-url https://download.pytorch.org/whl/cu126"


def card(name="A100", capability=(8, 0), used=0):
    return SimpleNamespace(name=name, major_minor=capability, used=used * GIB, total=80 * GIB)


@pytest.fixture
def box(monkeypatch, tmp_path):
    """Gives this machine cards, listed as by nvidia-smi. `visible` is their order in CUDA."""

    def install(*cards, driver=13000, build="13.0", visible=None, broken=None):
        for index, each in enumerate(cards):
            each.uuid = f"uuid-{index}"
        seen = [cards[index] for index in (range(len(cards)) if visible is None else visible)]
        starts = bool(build) and driver // 1000 >= int(build[:2]) and not broken

        def started(number):
            if not starts:
                raise RuntimeError(broken or "The NVIDIA driver on your system is too old")
            return seen[number]

        nvml = {
            "Init": lambda: None,
            "SystemGetCudaDriverVersion": lambda: driver,
            "DeviceGetCount": lambda: len(cards),
            "DeviceGetHandleByIndex": lambda index: cards[index],
            "DeviceGetName": lambda card: card.name,
            "DeviceGetUUID": lambda card: f"GPU-{card.uuid}",
            "DeviceGetMemoryInfo": lambda card: card,
            "DeviceGetUtilizationRates": lambda _: SimpleNamespace(gpu=0),
            "DeviceGetCudaComputeCapability": lambda card: card.major_minor,
        }
        cuda = {
            "is_available": lambda: starts and bool(seen),
            "device_count": lambda: len(seen) if build else 0,  # it asks the driver, not CUDA
            "get_arch_list": lambda: CUDA_13,
            "get_device_properties": started,
            "get_device_name": lambda number: started(number).name,
            "get_device_capability": lambda n: (
                started(n if type(n) is int else n.index).major_minor
            ),
        }
        for name, function in nvml.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", function)
        for name, function in cuda.items():
            monkeypatch.setattr(torch.cuda, name, function)
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.mps, "is_available", lambda: False)
        monkeypatch.setattr(machine, "PCI_DEVICES", tmp_path)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, visible or [])))
        if visible is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        machine.driver.cache_clear()

    yield install
    machine.driver.cache_clear()


def refusing(code):
    def refuse(*_):
        raise pynvml.NVMLError(code)

    return refuse


@pytest.mark.parametrize(
    ("gpu", "setup", "cause", "ending"),
    [
        (card(), {"build": None}, "CPU-only", DEFAULT_BUILD),
        (card(), {"build": None, "driver": 12020}, "CPU-only", OLDER_BUILD),
        (card("V100", (7, 0)), {"build": None}, "CPU-only", OLDER_BUILD),
        (card(), {"driver": 12040}, "driver is too old", OLDER_BUILD),
        (card(), {"driver": 11080}, "Update the driver to 580", DEFAULT_BUILD),
        (card("RTX 5090", (12, 0)), {"driver": 12080}, "Update the driver to 580", DEFAULT_BUILD),
        (card("V100", (7, 0)), {}, "compute capability, 7.0", OLDER_BUILD),
        (card("GTX 1080", (6, 1)), {}, "compute capability, 6.1", OLDER_BUILD),
        (card("K80", (3, 7)), {"driver": 11040}, "No current torch", "--device cpu."),
        (card(), {"visible": []}, "CUDA_VISIBLE_DEVICES='' hides", "--gpus."),
        (card(), {"broken": "CUDA unknown error"}, "CUDA unknown error", "reboot may help."),
    ],
)
def test_a_card_that_torch_cannot_use_is_named_with_cause_and_remedy(
    box, gpu, setup, cause, ending
):
    box(gpu, **setup)
    notice = why_unused()
    assert gpu.name in notice and cause in notice and notice.endswith(ending)
    assert choose_device("auto").type == "cpu"
    assert ("Device", "cpu", notice) in examine()
    for asked in (["cuda"], ["cuda:0"], ["auto", "0,1"]):
        with pytest.raises(UserError) as refusal:
            choose_device(*asked)
        assert str(refusal.value) == notice


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (10, 3), (13, 0)])
def test_cards_that_the_kernels_or_their_ptx_cover_are_used(box, capability):
    box(card(capability=capability))
    assert (str(choose_device()), why_unused()) == ("cuda:0", "")


def test_a_card_without_a_working_driver_is_named_and_no_card_is_no_problem(
    box, monkeypatch, tmp_path
):
    def notice_with(code):
        box()
        monkeypatch.setattr(pynvml, "nvmlInit", refusing(code))
        return why_unused()

    assert "version mismatch" in notice_with(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    assert notice_with(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND) == ""
    (slot := tmp_path / "0000:01:00.0").mkdir()
    (slot / "vendor").write_text("0x10de\n")
    (slot / "class").write_text("0x030200\n")
    assert "Install NVIDIA's driver" in notice_with(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)


def test_a_card_that_does_not_report_its_load_is_still_named(box, monkeypatch):
    box(card(), build=None)
    for figure in ("UtilizationRates", "MemoryInfo"):
        monkeypatch.setattr(
            pynvml, f"nvmlDeviceGet{figure}", refusing(pynvml.NVML_ERROR_NOT_SUPPORTED)
        )
    assert "A100" in why_unused()


def test_an_old_card_beside_a_good_one_is_passed_over_with_a_notice(box):
    box(card("GTX 1080", (6, 1)), card(used=70))
    assert str(choose_device()) == "cuda:1" and "GTX 1080" in why_unused()


def test_a_run_keeps_the_notice_in_its_status_and_log_unless_the_cpu_was_asked_for(box):
    box(card(), build=None)
    run = train(new_run(steps=1, device="auto"))
    assert run.status().device_notice == why_unused() and why_unused() in run.log_file.read_text()
    assert train(run, steps=1).status().device_notice == why_unused()
    assert train(run, steps=1, device="cpu").status().device_notice == ""


def test_doctor_numbers_cards_as_devices_does(box):
    box(
        card("T4", (7, 5)), card("L4", (8, 9), used=3), card("H100", (9, 0), used=9), visible=[2, 1]
    )
    assert [finding[:2] for finding in examine() if finding.subject[:3] in ("GPU", "Dev")] == [
        ("GPU 0", "H100, 0% busy, 9.0 of 80.0 GiB in use; 2 in nvidia-smi"),
        ("GPU 1", "L4, 0% busy, 3.0 of 80.0 GiB in use"),
        ("GPU", "T4, not seen by torch"),
        ("Device", "cuda:1"),
    ]


@pytest.fixture
def starting():
    """The writer of a new run that has a worker but no device yet."""
    writers = []

    def start(**settings):
        run = new_run(steps=1, **{"device": "auto"} | settings)
        writers.append(RunWriter(run, claim(run)))
        return writers[-1]

    yield start
    for writer in writers:
        locks.release(writer.lock[0])


def test_runs_started_together_spread_over_the_cards_that_have_room(box, starting):
    box(card(used=79), card(used=1), card(used=2))
    writers = [starting() for _ in range(4)]
    assert [reserve_device(writer) for writer in writers] == ["cuda:1", "cuda:2"] * 2


def test_a_run_avoids_every_card_of_one_with_several(box, starting):
    box(card(), card(), card(used=5))
    reserve_device(starting(devices="0,1"))
    assert reserve_device(starting()) == "cuda:2"


@pytest.mark.parametrize(("asked", "taken"), [("auto", 1), ("cuda", 1), ("cuda:0", 0)])
def test_resume_leaves_a_card_that_is_now_full_unless_it_was_named(box, starting, asked, taken):
    box(card(used=79), card())
    recorded = HardwareConfig(device="cuda:0", precision="fp16", threads=3)
    resumed = hardware_on_resume(starting(device=asked), recorded)
    assert (resumed.device, resumed.precision, resumed.threads) == (f"cuda:{taken}", "fp16", 3)


def test_resume_on_a_card_without_bf16_changes_precision(box, starting):
    box(card("T4", (7, 5)))
    recorded = HardwareConfig(device="cuda:3", precision="bf16")
    resumed = hardware_on_resume(starting(precision="auto"), recorded)
    assert (resumed.device, resumed.precision) == ("cuda:0", "fp16")


@pytest.mark.parametrize("devices", ["0,0", "1,0,01"])
def test_a_card_named_twice_is_refused(devices):
    with pytest.raises(UserError, match="names a card twice"):
        new_run(devices=devices)


def test_the_cpus_precision_is_chosen_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", None)  # as on Apple Silicon
    assert best_precision(torch.device("cpu")) in ("fp32", "bf16")
