"""Guessing which untried variant is worth a look, from the scores of those near it in the space."""

from collections.abc import Mapping, Sequence

from kernelfold.tuning.search.space import Choice, Space

# How far a score says something about others, with each parameter's whole range counted as 1.
_REACH = 0.5
# The share of the best score that noise, and roughness from one variant to the next, may account for.
_ROUGHNESS = 0.03
_MOST_KNOWN = 300


def most_promising(space: Space, scores: Mapping[Choice, float], candidates: Sequence[Choice]) -> Choice:
    """Return the candidate to which a Gaussian process gives the highest mean plus one standard deviation."""
    import numpy as np
    from scipy.spatial.distance import cdist

    known = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_KNOWN]
    spans = np.array([max(1, len(tunable.values) - 1) for tunable in space.parameters])
    tried, untried = np.array(known) / spans, np.array(candidates) / spans

    def likeness(places: "np.ndarray") -> "np.ndarray":
        return np.exp(-cdist(places, tried, "sqeuclidean") / (len(spans) * _REACH**2))

    values = np.array([scores[choice] for choice in known]) / scores[known[0]]
    spread = max(values.std(), 2 * _ROUGHNESS)
    across = likeness(untried)
    weights = np.linalg.solve(likeness(tried) + np.eye(len(known)) * (_ROUGHNESS / spread) ** 2, across.T).T
    doubt = np.sqrt(np.maximum(1 - (weights * across).sum(axis=1), 0))
    return candidates[int(np.argmax(weights @ (values - values.mean()) + spread * doubt))]
