"""`auto` smoothing and threshold, from the strong edges and the noise at a few sigmas."""

from collections.abc import Callable, Iterable, Sequence
from math import floor

from sobelgl.auto.survey import BORDER_NOISE, Survey
from sobelgl.engines.frame import Frame
from sobelgl.filter import Filter
from sobelgl.filter.passes import MAX_SMOOTH
from sobelgl.options import Auto

SIGMAS = 0.0, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0
OUTLINE_SIGMAS = 2.0, 2.8, 4.0, 5.6, 8.0

# Strong edges are clear of the noise at this many times its ceiling. Outlines need less, as
# linking bridges their gaps.
CLEAR, CLEAR_OUTLINES = 2.2, 1.7
# A sigma of 2 divides a sharp step's edge by more than 2, and a thin line's by more than 3.
STEP, THIN = 2, 3
# Edges are compared across sigmas as `sigma**GAMMA * l2`, which is Lindeberg's normalisation. That
# peaks a little over an edge's blur or, in textured objects, where the texture has gone.
GAMMA = 0.7
HIGH = 0.78  # as a share of the strong edges. LOW, or a mask's threshold, is half as much


def choose_filter(
    survey: Survey, slabs: Callable[[int], Iterable[Frame]], filter: Filter, automatic: Auto
) -> Filter:
    """Return the filter with its smoothing, its threshold or both chosen.

    `slabs` gives the sampled frames with a halo of slices, for the threshold of a volume.
    """
    if Auto.SMOOTH in automatic:
        sigma = _outline_sigma(survey) if filter.is_outline else _clear_sigma(survey, SIGMAS, CLEAR)
        most = floor(10 * MAX_SMOOTH / max(filter.scales)) / 10
        filter = filter._replace(smooth=min(sigma, most))
    if Auto.THRESHOLD not in automatic:
        return filter

    plain = filter.without_threshold()
    if plain.spacing:
        edges = survey.volume_edges(slabs(plain.first_pass.z_halo), plain)
    else:
        edges = survey.edges(plain.smooth, plain.measure)
    high = HIGH * (edges.strong - edges.ceiling / 4)  # noise adds about that much to them
    if not filter.is_outline:
        high = max(high / 2, edges.background)
    high = max(high, edges.ceiling * (1 if edges.clearance > 1 else BORDER_NOISE))
    if not high:  # 0 would put flat areas in a mask
        high = survey.edges(2.0).strong / 2 or max(1.0, survey.rounding_error * bool(filter.smooth))
    high = float(f"{min(max(high, 1e-44), 3.4e38):.3g}")  # within float32's range
    return filter._replace(threshold=high, low=high / 2)


def _clear_sigma(survey: Survey, sigmas: Sequence[float], clear: float) -> float:
    """Return the smallest sigma that separates the strong edges from noise, or nearly the best."""
    if not survey.noise.unsmoothed:
        return sigmas[0]
    if not survey.has_outlines:
        return sigmas[-1]
    for sigma in sigmas:
        if survey.edges(sigma).clearance >= clear:
            return sigma
    # Small, faint objects never get clear of the noise, and smoothing past their size dims them.
    best = max(survey.edges(sigma).clearance for sigma in sigmas)
    return next(sigma for sigma in sigmas if survey.edges(sigma).clearance >= 0.9 * best)


def _outline_sigma(survey: Survey) -> float:
    """Return a sigma that keeps sharp detail, and otherwise suits the objects and the noise."""

    def normalised(sigma: float) -> float:
        return float(sigma**GAMMA * survey.edges(sigma).strong)

    sharp, smoothed = survey.edges(0.0), survey.edges(2.0)
    if sharp.clearance >= CLEAR and sharp.strong > STEP * smoothed.strong:
        return 1.0 if sharp.strong > THIN * smoothed.strong else 2.0
    least = _clear_sigma(survey, OUTLINE_SIGMAS[:3], CLEAR_OUTLINES)
    # The Gaussian, which is 8 sigmas wide, may span a quarter of the frame.
    sigmas = [least, *(sigma for sigma in OUTLINE_SIGMAS if least < sigma <= survey.side / 32)]
    if not survey.has_outlines or survey.edges(sigmas[-1]).clearance < CLEAR_OUTLINES:
        return least
    return next(sigma for sigma in sigmas if normalised(sigma) >= normalised(sigmas[-1]))
