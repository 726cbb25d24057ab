"""Scoring skills for the parts of a request, on dense and keyword evidence together."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from prefect_skillweaver.router.encoder import Vectors
from prefect_skillweaver.router.keywords import KeywordIndex, name_words
from prefect_skillweaver.router.search.parts import Parts
from prefect_skillweaver.skills.model import Skill

Positions = NDArray[np.intp]
Encode = Callable[[Sequence[str]], Vectors]

CONTEXT = 0.65
"""The share of its source in a skill's search vector: `get_news` says more among a finance server's tools."""
SOURCE_NAME = 0.4
"""The share of the source's name in that. The rest is the centre of its skills."""
LIKENESS = (0.1, 0.25)
"""The mean cosine between a source's skills at which it begins to count, and counts in full. A mixed bag does not."""
KEYWORDS = 0.27
CLAUSES = 0.5
"""The share of the best clause in a score. The rest is the whole request's."""
LEVELLING = 0.7
"""How far each clause's best score is brought to one level, so that a clause with weak matches still places some."""
IMPLIED_FIT = 0.55
IMPLIED_RANK = 5
"""The best skill for an implied sub-task, if it fits so well, stands no lower than this."""
RANK_DAMPING = 10
SHORTLIST = 100
"""How many skills each kind of evidence puts forward for each part."""


class Ranking:
    """`vectors` has a row a skill, and both functions are of the encoder that made them."""

    def __init__(
        self,
        skills: Sequence[Skill],
        vectors: Vectors,
        keywords: KeywordIndex,
        encode_names: Encode,
        encode_queries: Encode,
    ) -> None:
        self._encode_queries = encode_queries
        self._keywords = keywords
        self._vectors = _in_context(skills, vectors, encode_names)
        # Some models put all texts within a narrow band of cosines, where keywords would drown them.
        self._floor = min(max(_likeness(vectors), 0.0), 0.8)

    def best(self, parts: Parts, limit: int, allowed: Positions | None) -> tuple[Positions, Vectors]:
        """The positions and scores of the best skills, best first."""
        texts = [parts.whole, *parts.stated, *parts.implied]
        queries, keyword = self._encode_queries(texts), self._keywords.scores(texts)
        keyword /= keyword.max(axis=1, keepdims=True).clip(min=1e-6)
        pool = self._shortlist(queries, keyword, max(limit, SHORTLIST)) if allowed is None else allowed
        dense = (queries @ self._vectors[pool].T - self._floor) / (1 - self._floor)
        whole, *others = dense + KEYWORDS * keyword[:, pool]
        scores = _with_clauses(whole, others[: len(parts.stated)])
        bar = np.sort(scores)[-IMPLIED_RANK:][0]
        for implied in others[len(parts.stated) :]:
            if implied[place := implied.argmax()] >= IMPLIED_FIT:
                scores[place] = max(scores[place], bar)
        order = np.argsort(-scores, kind="stable")[:limit]
        return pool[order], scores[order]

    def _shortlist(self, queries: Vectors, keyword: Vectors, size: int) -> Positions:
        if len(self._vectors) <= size:
            return np.arange(len(self._vectors))
        import faiss

        found = [faiss.knn(queries, self._vectors, size, metric=faiss.METRIC_INNER_PRODUCT)[1].ravel()]
        for row in keyword:
            matching = np.flatnonzero(row > 0)
            found.append(matching[np.argpartition(row[matching], -size)[-size:]] if len(matching) > size else matching)
        return np.unique(np.concatenate(found))


def reranked(positions: Positions, opinions: Vectors) -> tuple[Positions, Vectors]:
    """Hits reordered by their own ranks and a reranker's together. It alone knows nothing of sources or clauses."""
    scores = 1 / (RANK_DAMPING + np.arange(len(positions))) + 1 / (RANK_DAMPING + np.argsort(np.argsort(-opinions)))
    order = np.argsort(-scores, kind="stable")
    return positions[order], scores[order].astype(np.float32)


def _with_clauses(whole: Vectors, clauses: Sequence[Vectors]) -> Vectors:
    if not clauses:
        return whole
    levelled = [clause - LEVELLING * (clause.max() - whole.max()) for clause in clauses]
    return np.asarray((1 - CLAUSES) * whole + CLAUSES * np.max(levelled, axis=0), np.float32)


def _in_context(skills: Sequence[Skill], vectors: Vectors, encode_names: Encode) -> Vectors:
    """Each vector blended with those of the skills of its server, module or folder, and with that one's name."""
    members: dict[str, list[int]] = {}
    for position, skill in enumerate(skills):
        members.setdefault(skill.id.rpartition("/")[0], []).append(position)
    groups = {name: positions for name, positions in members.items() if name}
    if len(groups) < 2:
        return vectors
    blended = vectors.copy()
    named = [name for name, positions in groups.items() if len(positions) > 1]
    for name, name_vector in zip(named, encode_names([name_words(name) for name in named]), strict=True):
        own = vectors[groups[name]]
        centre = own.sum(axis=0)
        context = (1 - SOURCE_NAME) * centre / np.linalg.norm(centre) + SOURCE_NAME * name_vector
        share = np.interp(_likeness(own), LIKENESS, (0, CONTEXT))
        blended[groups[name]] = (1 - share) * own + share * context
    return blended


def _likeness(vectors: Vectors) -> float:
    """The mean cosine between two different ones of these unit vectors."""
    count, centre = len(vectors), vectors.mean(axis=0)
    return (count * float(centre @ centre) - 1) / max(count - 1, 1)
