"""The SkillWeaver paper's retrieval recipe, for others to be timed against: sentence-transformers and exact FAISS.

It imports nothing of this project, and is run as a file by a Python that has both packages:

    python benchmarks/recipe.py build SKILLS.jsonl INDEX   encode "name: description" of each skill, and save the index
    python benchmarks/recipe.py search INDEX TEXT...       print the positions of the ten nearest skills for each text
    python benchmarks/recipe.py warm INDEX BATCHES.json    print the median seconds to search each list of texts
"""

import json
import statistics
import sys
import time
from pathlib import Path

import faiss
from sentence_transformers import SentenceTransformer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
REPEATS = 9


def load_model() -> SentenceTransformer:
    """From the cache if it is there, so that no time goes to the network."""
    try:
        return SentenceTransformer(MODEL, device="cpu", local_files_only=True)
    except OSError:
        return SentenceTransformer(MODEL, device="cpu")


def build(skills_file: str, index_file: str) -> None:
    skills = [json.loads(line) for line in Path(skills_file).read_bytes().splitlines()]
    texts = [f"{skill['name']}: {skill.get('description') or ''}" for skill in skills]
    vectors = load_model().encode(texts, normalize_embeddings=True)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    faiss.write_index(index, index_file)


def search(index_file: str, *texts: str) -> None:
    vectors = load_model().encode(list(texts), normalize_embeddings=True)
    print(json.dumps(faiss.read_index(index_file).search(vectors, 10)[1].tolist()))


def warm(index_file: str, batches_file: str) -> None:
    model, index = load_model(), faiss.read_index(index_file)

    def seconds(texts: list[str]) -> float:
        began = time.perf_counter()
        index.search(model.encode(texts, normalize_embeddings=True), 10)
        return time.perf_counter() - began

    batches = json.loads(Path(batches_file).read_bytes())
    seconds(batches[0])
    print(json.dumps([statistics.median(seconds(texts) for _ in range(REPEATS)) for texts in batches]))


if __name__ == "__main__":
    {"build": build, "search": search, "warm": warm}[sys.argv[1]](*sys.argv[2:])
