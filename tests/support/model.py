"""A real model for the tests: Hugging Face's SmolLM2-135M-Instruct, converted to GGUF once and cached."""

import fcntl
import json
import os
from pathlib import Path

from .needs import missing

_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weirgate-tests"
_SIZES = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "layer_norm_rms_eps": "rms_norm_eps",
    "rope_freq_base": "rope_theta",
    "bos_token_id": "bos_token_id",
    "eos_token_id": "eos_token_id",
}


def model_path():
    path = _CACHE / "smollm2-135m.gguf"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test processes run side by side.
        if not path.exists():
            _convert(_download(), path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
    return path


def _download():
    from huggingface_hub import hf_hub_download

    try:
        names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
        return {name: Path(hf_hub_download(_REPOSITORY, name)) for name in names}
    except Exception as error:
        missing(f"{_REPOSITORY} could not be downloaded: {error}")


def _convert(files, path):
    import gguf

    config = json.loads(files["config.json"].read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    for ours, theirs in _SIZES.items():
        getattr(writer, f"add_{ours}")(config[theirs])
    _add_tokenizer(writer, json.loads(files["tokenizer.json"].read_bytes()))
    writer.add_chat_template(json.loads(files["tokenizer_config.json"].read_bytes())["chat_template"])
    _add_weights(writer, files["model.safetensors"], config)
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()


def _add_tokenizer(writer, tokenizer):
    from gguf import TokenType

    by_id = {id: token for token, id in tokenizer["model"]["vocab"].items()}
    controls = {added["id"] for added in tokenizer["added_tokens"]}
    ids = range(len(by_id))
    writer.add_token_list([by_id[id] for id in ids])
    writer.add_token_types([TokenType.CONTROL if id in controls else TokenType.NORMAL for id in ids])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)


def _add_weights(writer, path, config):
    import gguf
    import ml_dtypes  # noqa: F401 (NumPy reads bfloat16 only once this is loaded)
    import numpy
    from safetensors.numpy import load_file

    head_rows = config["hidden_size"] // config["num_attention_heads"]
    # llama.cpp rotates neighbouring rows, where the checkpoint pairs row i with row i + half a head.
    pairing = numpy.arange(head_rows).reshape(2, -1).T.ravel()
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(path).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[numpy.add.outer(numpy.arange(0, len(weights), head_rows), pairing).ravel()]
        weights = weights.astype("float16" if weights.ndim > 1 else "float32")
        writer.add_tensor(names.get_name(name.removesuffix(".weight")) + ".weight", weights)
