"""The curves of the measures, in one picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from morphlight.recognition.measures import Measures

PLOTS = "measures.png"
# The axis of false rates is logarithmic down to here, and linear below, so that it can show zero.
_LINEAR_BELOW = 1e-3


def plot_measures(file: Path, measures: Measures) -> None:
    """Draw the CMC, the ROC, both error rates against the threshold, and the watch list's curve."""
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    cmc, roc, errors, watch = figure.subplots(2, 2).flat
    claims, eer = measures.verification, measures.verification.equal_error
    cmc.plot(np.arange(1, measures.people + 1), measures.cmc, drawstyle="steps-post")
    cmc.set(title=f"Identification (CMC): rank 1 is {measures.cmc[0]:.1%}", xlabel="Rank", ylabel="Probes identified")
    cmc.xaxis.set_major_locator(MaxNLocator(integer=True))
    roc.set(title="Verification (ROC)", xlabel="False acceptance rate", ylabel="Verification rate")
    watch.set(title="Watch list", xlabel="False alarm rate", ylabel="Detected and identified")
    for axes, curve in ((roc, claims), (watch, measures.watch_list)):
        axes.plot(curve.false_rate, curve.true_rate)
        axes.set_xscale("symlog", linthresh=_LINEAR_BELOW)
        axes.set_xlim(-_LINEAR_BELOW / 10, 1)
    errors.plot(claims.threshold, claims.false_rate, label="False acceptance (FAR)")
    errors.plot(claims.threshold, 1 - claims.true_rate, label="False rejection (FRR)")
    errors.plot(eer[1], eer[0], "ko")
    errors.set(title=f"Equal error rate: {eer[0]:.2%}", xlabel="Threshold", ylabel="Rate")
    errors.legend()
    for axes in figure.axes:
        axes.set_ylim(-0.02, 1.02)
        axes.grid(alpha=0.3)
    figure.savefig(file, dpi=100)
