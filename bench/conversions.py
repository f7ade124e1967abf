"""Checkpoints as OpenVINO, ONNX Runtime and CTranslate2 read them, made by those engines' own tools."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench import texts
from bench.machine import FEATURES, installed, made
from bench.models import config_of


def converted(model: str, engine: str, weights: str) -> Path:
    """In a process of its own, so that the tools' memory does not count as the engine's."""

    def convert(target: Path) -> None:
        command = [os.environ["SIMAK_BENCH_PYTHON"], "-m", "bench.conversions", engine, model, weights, str(target)]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"the conversion failed: {run.stderr[-1500:]}")

    return made(f"{engine}/{Path(model).name}-{weights.replace(' ', '-')}", convert)


def task_of(folder: Path) -> str:
    config = config_of(folder)
    if config.get("is_encoder_decoder"):
        return "text2text-generation-with-past"
    if config["model_type"] == "llama":
        return "text-generation-with-past"
    return "text-classification" if "Classification" in config["architectures"][0] else "feature-extraction"


def export(folder: Path, target: Path, kind: str, *options: str) -> None:
    source = ["--model", str(folder), "--task", task_of(folder), "--library", "transformers"]
    subprocess.run(
        [installed(f"optimum-{kind}") / "bin/optimum-cli", "export", kind, *source, *options, target], check=True
    )


def copy_settings(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*_model.xml", "*_model.bin", "*.onnx*"))


def calibration(folder: Path, names: list[str]) -> list[dict[str, Any]]:
    """Texts that no row has. A reranker's are pairs."""
    from transformers import AutoTokenizer

    tokenizer, sample = AutoTokenizer.from_pretrained(folder), texts.fortunes()[1000:1128]
    queries = texts.sentences()[500:628] if task_of(folder) == "text-classification" else None
    inputs = zip(queries, sample, strict=True) if queries else zip(sample)
    encoded = (tokenizer(*parts, return_tensors="np", return_token_type_ids=True) for parts in inputs)
    return [{name: encoding[name] for name in names} for encoding in encoded]


def to_openvino(folder: Path, weights: str, target: Path) -> None:
    if weights == "f16":
        return export(folder, target, "openvino", "--weight-format", "fp16")
    import nncf
    import openvino

    source, config = converted(str(folder), "openvino", "f16"), config_of(folder)
    copy_settings(source, target)
    for file in source.glob("*_model.xml"):
        model = openvino.Core().read_model(file)
        if weights == "int8 calibrated":
            data = nncf.Dataset(calibration(folder, [port.any_name for port in model.inputs]))
            model = nncf.quantize(model, data, model_type=nncf.ModelType.TRANSFORMER, subset_size=128)
        elif weights == "int8":
            model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_SYM)
        else:
            group = -1 if weights == "int4 by row" else 64 if config.get("hidden_size", 0) % 128 else 128
            model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT4_SYM, group_size=group)
        openvino.save_model(model, target / file.name)


def to_onnx(folder: Path, weights: str, target: Path) -> None:
    if weights == "f32":
        return export(folder, target, "onnx", "--optimize", "O2", "--no-post-process")
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    source = converted(str(folder), "onnx", "f32")
    copy_settings(source, target)
    for file in source.glob("*.onnx"):
        if weights == "int8":
            options = {"DefaultTensorType": onnx.TensorProto.FLOAT, "EnableSubgraph": True}
            # Without VNNI its sums of products saturate, unless weights have 7 bits.
            narrow = "vnni" not in FEATURES
            quantize_dynamic(file, target / file.name, per_channel=True, reduce_range=narrow, extra_options=options)
        else:
            quantiser = MatMulNBitsQuantizer(onnx.load(file), block_size=128, is_symmetric=True, accuracy_level=4)
            quantiser.process()
            onnx.save(quantiser.model.model, target / file.name)


def to_onnx_genai(folder: Path, weights: str, target: Path) -> None:
    places = ["--input", str(folder), "--output", str(target), "--cache_dir", str(target / "scratch")]
    options = ["--precision", weights.replace("f32", "fp32"), "--execution_provider", "cpu", "--extra_options"]
    extras = [
        "prune_lm_head=true",
        "hf_token=false",
        f"block_size={64 if config_of(folder)['hidden_size'] % 128 else 128}",
    ]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *places, *options, *extras], check=True)


def to_ctranslate2(folder: Path, weights: str, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(folder)).convert(str(target), quantization=weights)


def vocabulary_of(converted_folder: Path) -> list[str]:
    """CTranslate2 takes tokens by their names."""
    return json.loads(next(converted_folder.glob("*vocabulary.json")).read_text())


if __name__ == "__main__":
    engine, model, weights, target = sys.argv[1:]
    makers = {"openvino": to_openvino, "onnx": to_onnx, "onnx-genai": to_onnx_genai, "ctranslate2": to_ctranslate2}
    makers[engine](Path(model), weights, Path(target))
