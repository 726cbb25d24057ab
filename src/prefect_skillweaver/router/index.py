"""Search over a library, on dense and keyword evidence together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.router.encoder import Vectors, default_encoder
from prefect_skillweaver.router.keyword_cache import cached_keywords
from prefect_skillweaver.router.keywords import KeywordIndex, name_words
from prefect_skillweaver.router.model_files import Progress
from prefect_skillweaver.router.search.models import CustomEncoder, Reranker
from prefect_skillweaver.router.search.parts import parts_of
from prefect_skillweaver.router.search.ranking import Ranking, reranked
from prefect_skillweaver.router.vector_cache import TextEncoder, cached_vectors
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

BODY_LENGTH = 2_000
RERANKED = 30


@dataclass(frozen=True)
class Hit:
    skill: Skill
    score: float


class SkillIndex:
    """The vectors and keywords of a library's skills, each made when first needed. Raises LibraryError if it has none.

    `encoder`, `vectors` and `evidence` are always the built-in encoder's, on which the embedded planner is trained.
    Only `search` uses the models under [search].
    """

    def __init__(self, library: Library, progress: Progress | None = None) -> None:
        library.require_skills()
        self._library = library
        self._config = library.config
        self._progress = progress
        self.skills: Sequence[Skill] = tuple(library.skills.values())
        self.position = {skill.id: position for position, skill in enumerate(self.skills)}
        self.encoder = default_encoder(progress)

    @cached_property
    def vectors(self) -> Vectors:
        return self._vectors_by(self.encoder)

    def evidence(self, texts: Sequence[str]) -> tuple[Vectors, Vectors]:
        """For each text and skill: the cosine of their vectors, and the raw BM25 score."""
        return self.encoder.encode(texts) @ self.vectors.T, self.keyword_scores(texts)

    def keyword_scores(self, texts: Sequence[str]) -> Vectors:
        """For each text and skill, the raw BM25 score."""
        return self._keywords.scores(texts)

    def search(self, text: str, *, limit: int = 10, candidates: Iterable[str] | None = None) -> list[Hit]:
        """The skills that fit a text, best first. `candidates` names the only ones allowed."""
        if not text.strip():
            raise RoutingError("The search text is empty. Say in a few words what the skill should do.")
        allowed = None if candidates is None else np.unique([self._position_of(name) for name in candidates])
        if limit < 1 or (allowed is not None and not len(allowed)):
            return []
        parts, reranker = parts_of(text), self._reranker
        positions, scores = self._ranking.best(parts, max(limit, RERANKED) if reranker else limit, allowed)
        if reranker:
            documents = [self._with_body(dense_text, self.skills[position]) for position in positions]
            positions, scores = reranked(positions, reranker.scores(parts.whole, documents))
        return [Hit(self.skills[place], float(score)) for place, score in zip(positions, scores, strict=True)][:limit]

    @cached_property
    def _keywords(self) -> KeywordIndex:
        return cached_keywords([self._with_body(keyword_text, skill) for skill in self.skills], self._config.home)

    @cached_property
    def _ranking(self) -> Ranking:
        model = self._config.search.model
        encoder: TextEncoder = CustomEncoder(model, self._config.root) if model else self.encoder
        vectors = self._vectors_by(encoder) if model else self.vectors
        encode_names = partial(cached_vectors, encoder=encoder, home=self._config.home)
        return Ranking(self.skills, vectors, self._keywords, encode_names, encoder.encode_queries)

    @cached_property
    def _reranker(self) -> Reranker | None:
        model = self._config.search.reranker
        return Reranker(model, self._config.root) if model else None

    def _vectors_by(self, encoder: TextEncoder) -> Vectors:
        texts = [self._with_body(dense_text, skill) for skill in self.skills]
        return cached_vectors(texts, encoder, self._config.home, self._progress)

    def _with_body(self, text_of: Callable[[Skill], str], skill: Skill) -> str:
        body = skill.body[:BODY_LENGTH] if self._config.search.body else ""
        return f"{text_of(skill)}\n{body}" if body else text_of(skill)

    def _position_of(self, name: str) -> int:
        if (position := self.position.get(name)) is None:
            position = self.position.get(self._library.get(name).id)
        if position is None:
            raise RoutingError(f"{name} is not among the skills that are searched. Remove it from the candidates.")
        return position


def dense_text(skill: Skill) -> str:
    """What is embedded for a skill."""
    return f"{name_words(skill.name)}: {skill.description}"


def keyword_text(skill: Skill) -> str:
    """The words by which a skill is found. Its name counts twice."""
    parameters = [f"{name} {schema.get('description', '')}" for name, schema in skill.parameters.items()]
    return " ".join([skill.id, skill.name, skill.description, skill.category or "", *skill.tags, *parameters])
