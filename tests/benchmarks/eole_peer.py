"""Eole, the fastest toolkit we know on a CPU, at its best known setting, in its own environment."""

import json
import re
import subprocess
import time
import venv
from contextlib import contextmanager

import sacrebleu
import sentencepiece
import torch
from harness import lines, timed

from engine.system.hardware import best_precision

# Eole's own list of requirements pins a CUDA build of torch, so the ones it uses are named here.
REQUIREMENTS = (
    "aiohttp configargparse ctranslate2 fastapi huggingface_hub numpy pillow protobuf "
    "pyahocorasick pydantic pyonmttok pyyaml rapidfuzz requests rich sacrebleu safetensors "
    "sentencepiece six tokenizers torch-optimi uvicorn"
)


class Eole:
    def __init__(self, bench, name, shape, data=None):
        self.program = installed(bench.peers / "eole")
        self.data, self.folder, self.shape = data or bench.tatoeba, bench.scratch / name, shape
        self.folder.mkdir()

    def tokens_per_second(self, steps):
        """Target tokens, leaving out the first third of the steps."""
        with self.training(steps, report_every=steps // 3) as process:
            process.wait()
        speeds = re.findall(r"\d+/ *(\d+) tok/s", (self.folder / "log").read_text())
        return sum(map(int, speeds[1:])) / len(speeds[1:])

    def seconds_and_bleu(self, steps):
        """From the raw files to a saved model, and that model's greedy test BLEU."""
        started = time.perf_counter()
        with self.training(steps, report_every=50) as process:
            if process.wait():
                raise RuntimeError((self.folder / "log").read_text())
        return time.perf_counter() - started, self.bleu(steps)

    def bleu(self, step):
        options = {
            "model_path": f"model/step_{step}",
            "src": str(self.data / "test.en"),
            "output": "test.out",
            "beam_size": 1,
            "batch_size": 256,
            "batch_type": "sents",
            "max_length": 150,
            "compute_dtype": "fp32",
            "self_attn_backend": "pytorch",
        }
        (self.folder / "predict.yaml").write_text(json.dumps(options))
        timed([self.program, "predict", "-config", "predict.yaml"], cwd=self.folder)
        found = lines(self.folder / "test.out")
        return sacrebleu.corpus_bleu(found, [lines(self.data / "test.es")]).score

    @contextmanager
    def training(self, steps, report_every):
        self.write_vocabulary()
        (self.folder / "train.yaml").write_text(json.dumps(self.config(steps, report_every)))
        with (self.folder / "log").open("w") as log:
            command = [self.program, "train", "-config", "train.yaml"]
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def write_vocabulary(self, size=4000):
        sentencepiece.SentencePieceTrainer.train(
            input=[str(self.data / f"train.{language}") for language in ("en", "es")],
            model_prefix=str(self.folder / "pieces"),
            model_type="bpe",
            vocab_size=size,
            character_coverage=1.0,
            pad_id=3,
            minloglevel=2,
        )
        pieces = [line.split("\t")[0] for line in lines(self.folder / "pieces.vocab")[4:]]
        counted = "".join(f"{piece}\t{size - rank}\n" for rank, piece in enumerate(pieces))
        (self.folder / "vocabulary").write_text(counted, encoding="utf-8")

    def config(self, steps, report_every):
        d_model, pieces = self.shape["d_model"], str(self.folder / "pieces.model")
        corpus = {"path_src": str(self.data / "train.en"), "path_tgt": str(self.data / "train.es")}
        return {
            "seed": 1,
            "report_every": report_every,
            "share_vocab": True,
            "src_vocab": "vocabulary",
            "data": {"corpus_1": corpus},
            "transforms": ["sentencepiece"],
            "transforms_configs": {
                "sentencepiece": {"src_subword_model": pieces, "tgt_subword_model": pieces}
            },
            "model": {
                "architecture": "transformer",
                "encoder": {"layers": self.shape["encoder_layers"]},
                "decoder": {"layers": self.shape["decoder_layers"]},
                "hidden_size": d_model,
                "heads": self.shape["heads"],
                "transformer_ff": self.shape["d_ff"],
                "share_embeddings": True,
                "share_decoder_embeddings": True,
                "embeddings": {
                    "word_vec_size": d_model,
                    "position_encoding_type": "SinusoidalInterleaved",
                },
            },
            "training": {
                "model_path": "model",
                "compute_dtype": best_precision(torch.device("cpu")),
                "use_amp": False,
                "torch_compile": False,
                "self_attn_backend": "pytorch",
                "log_attention_entropy": False,
                "num_workers": 0,
                "bucket_size": 32768,
                "batch_type": "tokens",
                "batch_size": self.shape["batch_tokens"],
                "normalization": "tokens",
                "optim": "adam",
                "adam_beta2": 0.98,
                "decay_method": "cosine",
                "learning_rate": 0.003,
                "warmup_steps": 300,
                "max_grad_norm": 0,
                "param_init_method": "xavier_uniform",
                "label_smoothing": 0.1,
                "dropout": [0.0],
                "attention_dropout": [0.0],
                "train_steps": steps,
                "valid_steps": 10**7,
                "save_checkpoint_steps": steps,
                "keep_checkpoint": -1,
            },
        }


def installed(folder):
    if not (folder / "bin/eole").exists():
        venv.create(folder, with_pip=True)
        for packages in ("torch==2.16.0", REQUIREMENTS, "--no-deps eole==0.6.4"):
            subprocess.run([folder / "bin/pip", "install", "-q", *packages.split()], check=True)
    return folder / "bin/eole"
