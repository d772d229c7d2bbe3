#!/usr/bin/env python3
"""Writes vectors.jsonl: what the models' own implementation makes of a few texts.

src/embedding/reference_tests.rs compares our encoder with that file. After changing the texts:

    pip install sentence-transformers
    tests/reference/generate.py
"""

import base64
import json
import struct
from pathlib import Path

import sentence_transformers
from sentence_transformers import SentenceTransformer

# Where the router cuts a text, special tokens included.
MAX_TOKENS = 128

ENGLISH = [
    "tool",
    "Open a new issue in a repository",
    "github create pull request: Merges one branch into another. (owner, repo, base)",
    "call getUserById() or read_file on ~/src/main.rs, v2.10.3",
    'Wait... what?! It\'s "50%" off -- (really); a/b & c+d\t<ok>\n',
    "Résumé of a naïve café owner in São Paulo and Zürich",
    "get the weather in 北京 🌧",
    "List the files of a folder, sort them by size, and say which one changed last. " * 10,
]
CHINESE = [
    "读取本地文件的内容",
    "切换 git 分支，然后调用 create_pull_request！",
    "把ＰＤＦ转换成图片（第１页）……",
    "列出文件夹里的所有文件，按大小排序，并说明哪一个是最近修改的。" * 10,
]
TEXTS = {
    "sentence-transformers/all-MiniLM-L6-v2": ENGLISH,
    "ibm-granite/granite-embedding-107m-multilingual": CHINESE + ENGLISH[:-1],
}


def as_base64(vector: list[float]) -> str:
    """Packs a vector as little-endian 16-bit integers, where 32767 stands for 1."""
    integers = [round(value * 32767) for value in vector]
    return base64.b64encode(struct.pack(f"<{len(integers)}h", *integers)).decode()


def main() -> None:
    lines = []
    for repository, texts in TEXTS.items():
        model = SentenceTransformer(repository, device="cpu").float()
        model.max_seq_length = MAX_TOKENS
        for text in texts:
            tokens = model.tokenizer(text, truncation=True, max_length=MAX_TOKENS)
            vector = model.encode(text, normalize_embeddings=True)
            case = {
                "model": repository.split("/")[1],
                "text": text,
                "token_ids": tokens["input_ids"],
                "vector": as_base64(vector.tolist()),
                "computed_by": f"sentence-transformers {sentence_transformers.__version__}",
            }
            lines.append(json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n")
    Path(__file__).with_name("vectors.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
