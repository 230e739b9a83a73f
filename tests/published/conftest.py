"""Small models of each family with random weights, saved by `transformers` as the real ones are."""

import io
import json
from functools import cache

import pytest
import sentencepiece
import tokenizers
import torch

import engine
from engine.corpus import load_corpus

FAIRSEQ = {
    **{"d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "init_std": 0.3},
    **{"encoder_attention_heads": 4, "decoder_attention_heads": 4},
    **{"encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "max_position_embeddings": 64},
}
T5 = {"d_model": 32, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
TASKS = {"translation_en_to_es": {"prefix": "translate English to Spanish: "}}


@cache
def sides():
    return tuple(zip(*load_corpus("demo").pairs[:1500], strict=True))


def subwords(sentences):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_writer=model, vocab_size=200, minloglevel=2
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return model.getvalue(), [
        (processor.id_to_piece(i), processor.get_score(i)) for i in range(3, 200)
    ]


def marian(folder, tags=(), separate=False, **changes):
    import transformers

    pieces = []
    for name, side in zip(("source.spm", "target.spm"), sides(), strict=True):
        model, scored = subwords(side)
        (folder / name).write_bytes(model)
        pieces.append([piece for piece, _ in scored])
    lists = pieces if separate else [pieces[0] + pieces[1]] * 2
    for name, each in zip(("vocab.json", "target_vocab.json"), lists, strict=True):
        order = dict.fromkeys(["</s>", "<unk>", *tags, *each, "<pad>"])
        (folder / name).write_text(json.dumps({piece: i for i, piece in enumerate(order)}))
    options = {"source_lang": "en", "target_lang": "roa" if tags else "es"}
    (folder / "tokenizer_config.json").write_text(
        json.dumps(options | {"separate_vocabs": separate})
    )
    ids = {"pad_token_id": len(order) - 1, "decoder_start_token_id": len(order) - 1}
    ids |= {"eos_token_id": 0, "vocab_size": len(order), "decoder_vocab_size": len(order)}
    usual = {"scale_embedding": True, "activation_function": "swish", "forced_eos_token_id": None}
    sharing = {"share_encoder_decoder_embeddings": not separate}
    return transformers.MarianConfig(**FAIRSEQ | ids | usual | sharing | changes)


def nllb(folder):
    import transformers

    learner = tokenizers.SentencePieceBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    learner.train_from_iterator(sum(sides(), ()), 300, special_tokens=special, show_progress=False)
    learned = json.loads(learner.to_str())["model"]
    tokenizer = transformers.NllbTokenizer(learned["vocab"], list(map(tuple, learned["merges"])))
    tokenizer.save_pretrained(folder)
    return transformers.M2M100Config(vocab_size=len(tokenizer) + 2, **FAIRSEQ)


def t5(folder, **changes):
    import transformers

    _, scored = subwords([*sum(sides(), ()), *["translate English to Spanish:"] * 20])
    tokenizer = transformers.T5Tokenizer(
        [("<pad>", 0), ("</s>", 0), ("<unk>", 0), *scored], extra_ids=4
    )
    tokenizer.save_pretrained(folder)
    size = len(tokenizer) + 5
    return transformers.T5Config(vocab_size=size, task_specific_params=TASKS, **T5 | changes)


FAMILIES = {
    "opus": marian,
    "opus-many": lambda f: marian(f, [">>spa<<", ">>fra<<"], activation_function="relu"),
    "opus-separate": lambda f: marian(f, separate=True, scale_embedding=False),
    "opus-untied": lambda f: marian(f, tie_word_embeddings=False),
    "nllb": nllb,
    "t5": lambda f: t5(f, d_kv=8),
    "flan": lambda f: t5(f, d_kv=6, feed_forward_proj="gated-gelu", tie_word_embeddings=False),
}


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """`published("t5")` is such a model's folder. Copy it before changing it."""

    @cache
    def folder_of(family):
        import transformers

        folder = tmp_path_factory.mktemp(family)
        torch.manual_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(FAMILIES[family](folder))
        if family == "flan":
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 3)
        if family == "opus-untied":  # as in the real ones, only the output is apart
            for stack in (model.model.encoder, model.model.decoder):
                stack.embed_tokens.weight.data = model.model.shared.weight.data.clone()
        for name, tensor in model.state_dict().items():
            if "bias" in name or "norm" in name:  # they start as zeros and ones, which hide slips
                tensor += torch.randn_like(tensor) / 5
        model.save_pretrained(folder)
        return folder

    return folder_of


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="session")
def t5_small():
    name = "hf:google-t5/t5-small"
    try:
        engine.load(name)
    except engine.UserError as error:
        pytest.skip(f"needs the real t5-small: {error}")
    return name
