import pytest
import torch

from engine.config.schema import ModelConfig
from engine.model import VocabularySizes, build_model

VOCABULARY = 64


@pytest.fixture(params=["fg", "preln"])
def arch(request):
    return request.param


@pytest.fixture
def new_model(arch):
    def build(**changes):
        torch.manual_seed(0)
        shape = {"d_model": 16, "d_ff": 32, "heads": 4, "encoder_layers": 2, "decoder_layers": 2}
        config = ModelConfig(arch=arch, **shape | changes)
        return build_model(config, VocabularySizes(VOCABULARY, VOCABULARY)).eval()

    return build
