"""Search over a library, on dense and keyword evidence together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.router.encoder import Vectors, default_encoder
from prefect_skillweaver.router.keywords import KeywordIndex, name_words
from prefect_skillweaver.router.model_files import Progress
from prefect_skillweaver.router.vector_cache import cached_vectors
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

KEYWORD_WEIGHT = 0.3
SHORTLIST = 200
"""How many skills each kind of evidence puts forward for the joint ranking."""


@dataclass(frozen=True)
class Hit:
    skill: Skill
    score: float


class SkillIndex:
    """The vectors and keywords of a library's skills. Raises LibraryError if it has none."""

    def __init__(self, library: Library, progress: Progress | None = None) -> None:
        library.require_skills()
        self._library = library
        self.skills: Sequence[Skill] = tuple(library.skills.values())
        self.position = {skill.id: position for position, skill in enumerate(self.skills)}
        self.encoder = default_encoder(progress)
        texts = [dense_text(skill) for skill in self.skills]
        self.vectors = cached_vectors(texts, self.encoder, library.config.home, progress)

    @cached_property
    def _keywords(self) -> KeywordIndex:
        return KeywordIndex([keyword_text(skill) for skill in self.skills])

    def evidence(self, texts: Sequence[str]) -> tuple[Vectors, Vectors]:
        """For each text and skill: the cosine of their vectors, and the raw BM25 score."""
        return self.encoder.encode(texts) @ self.vectors.T, self._keywords.scores(texts)

    def search(self, text: str, *, limit: int = 10, candidates: Iterable[str] | None = None) -> list[Hit]:
        """The skills that fit a text, best first. `candidates` names the only ones allowed."""
        if not text.strip():
            raise RoutingError("The search text is empty. Say in a few words what the skill should do.")
        vector = self.encoder.encode([text])
        keyword = self._keywords.scores([text])[0]
        if candidates is None:
            pool = self._shortlist(vector, keyword, max(limit, SHORTLIST))
        else:
            pool = sorted({self.position[self._library.get(name).id] for name in candidates})
        dense = self.vectors[pool] @ vector[0]
        scores = (1 - KEYWORD_WEIGHT) * dense + KEYWORD_WEIGHT * keyword[pool] / (keyword.max() or 1)
        best = np.argsort(-scores, kind="stable")[: max(limit, 0)]
        return [Hit(self.skills[pool[place]], float(scores[place])) for place in best]

    def _shortlist(self, vector: Vectors, keyword: Vectors, size: int) -> list[int]:
        if len(self.skills) <= size:
            return list(range(len(self.skills)))
        import faiss

        nearest = faiss.knn(vector, self.vectors, size, metric=faiss.METRIC_INNER_PRODUCT)[1][0]
        return sorted({*nearest.tolist(), *np.argpartition(-keyword, size)[:size].tolist()})


def dense_text(skill: Skill) -> str:
    """What is embedded for a skill."""
    return f"{name_words(skill.name)}: {skill.description}"


def keyword_text(skill: Skill) -> str:
    """The words by which a skill is found. Its name counts twice."""
    parameters = [f"{name} {schema.get('description', '')}" for name, schema in skill.parameters.items()]
    return " ".join([skill.id, skill.name, skill.description, skill.category or "", *skill.tags, *parameters])
