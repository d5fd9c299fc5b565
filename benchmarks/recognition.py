"""Rank-1 identification on IMM by the thesis's protocol, and on Yale B beside two methods without a model.

Settings are tuned on the first half of each set's people. The gallery always holds everyone, and the held-out columns
count only the second half's probes. A probe that gets no fit is a miss.
"""

import numpy as np
import torch
from common import DATA, angle_degrees, parser, print_table
from light import TO_CAMERA, halves, yale, yale_flash
from PIL import Image
from scipy import ndimage
from three_points import KINDS, imm_triple

import morphlight
from morphlight.io.points import PointsError
from morphlight.recognition.measures import measure
from morphlight.recognition.scores import Signature, cosine_scores, match

IMM_GREY_PEOPLE = {"02", "03", "04"}
IMM_ABLATIONS = {
    "No edge cost": ["costs.edge.weight=0"],
    "light=sh": ["light=sh"],
    "light=phong": ["light=phong"],
    "light=phong, no shadows": ["light=phong", "light.shadows=false"],
}


def imm_photos(types):
    return sorted((DATA / "imm").glob(f"*-[{types}]*.jpg"))


def imm_person(path):
    return path.name[:2]


def imm_groups():
    """The probes of each column."""
    held_out = halves([imm_person(path) for path in imm_photos("1")])["held-out"]
    groups = {}
    for kind, photos in {"Pose": imm_photos("34"), "Light": imm_photos("5")}.items():
        groups[f"{kind}, all"] = photos
        groups[f"{kind}, colour"] = [path for path in photos if imm_person(path) not in IMM_GREY_PEOPLE]
        groups[f"{kind}, held out"] = [path for path in photos if imm_person(path) in held_out]
    return groups


def figures(scores, gallery, probes, groups, person):
    """Rank 1 for each group of probes, and the equal error rate over all of them."""

    def measured(photos):
        rows = [probes.index(path) for path in photos]
        return measure(scores[rows], [*map(person, gallery)], [*map(person, photos)])

    ranks = [measured(photos).ranks for photos in groups.values()]
    eer = measured(probes).verification.equal_error[0]
    return [*(f"{np.mean(each == 1):.1%} ({np.sum(each == 1)}/{len(each)})" for each in ranks), f"{eer:.1%}"]


def fitted_rows(title, found, gallery, probes, groups, person):
    """A row for each score. `found` yields the faces of the gallery's photos, and then of the probes."""
    signatures, statuses = [], []
    for faces in found:
        signatures.append(Signature.of(faces[0]) if faces else None)
        statuses.append(faces[0].status if faces else "no_face")
    print(f"{title}: {', '.join(f'{statuses.count(each)} {each}' for each in sorted(set(statuses)))}", flush=True)
    for score in ("combined", "coefficients"):
        scores = match(signatures[: len(gallery)], signatures[len(gallery) :], score)
        yield [title, score, *figures(scores, gallery, probes, groups, person)]


def three_point_starts(fitter, photos, kind):
    rng = np.random.default_rng(0)
    for path in photos:
        try:
            yield None, fitter.find(path, landmarks=imm_triple(path, kind, rng))
        except PointsError:
            yield None, []


def on_imm(options):
    gallery, probes, groups = imm_photos("1"), imm_photos("345"), imm_groups()
    protocol, photos, rows = (gallery, probes, groups, imm_person), gallery + probes, []
    for title, overrides in ({"Automatic start": []} | (IMM_ABLATIONS if options.ablations else {})).items():
        fitter = morphlight.Fitter("max_faces=1", *options.overrides, *overrides)
        rows += fitted_rows(title, fitter.fit_many(photos), *protocol)
    fitter = morphlight.Fitter(*options.overrides)
    for kind in KINDS:
        starts = three_point_starts(fitter, photos, kind)
        rows += fitted_rows(f"Three points, {kind.replace('_', ' ')}", fitter.solve_many(starts), *protocol)
    print_table(["Fit", "Score", *groups, "EER"], rows)


def tan_triggs(image):
    """Tan and Triggs's chain, with their defaults: gamma, difference of Gaussians, and contrast equalisation."""
    image = ndimage.gaussian_filter(image**0.2, 1) - ndimage.gaussian_filter(image**0.2, 2)
    image /= np.mean(np.abs(image) ** 0.1) ** 10
    image /= np.mean(np.minimum(np.abs(image), 10) ** 0.1) ** 10
    return 10 * np.tanh(image / 10)


def correlations(gallery, probes, prepare):
    def vectors(photos):
        images = np.stack([prepare(np.asarray(Image.open(path).convert("L"), np.float32)).ravel() for path in photos])
        return torch.from_numpy(images - images.mean(1, keepdims=True))

    return cosine_scores(vectors(probes), vectors(gallery)).numpy()


def on_yale(options):
    photos, held_out = list(yale("all")), yale("held-out")
    gallery = [path for path in photos if "A+000E+00" in path.name]
    probes = [path for path in photos if path not in gallery][:: options.stride]
    near = [path for path in probes if angle_degrees(yale_flash(path), TO_CAMERA) <= 50 + 1e-6]
    groups = {}
    for band, group in {"To 50°": near, "50° to 77°": [path for path in probes if path not in near]}.items():
        groups |= {f"{band}, all": group, f"{band}, held out": [path for path in group if path in held_out]}
    protocol = gallery, probes, groups, lambda path: path.parent.name
    fitter = morphlight.Fitter("light=phong", "max_faces=1", *options.overrides)
    rows = list(fitted_rows("light=phong", fitter.fit_many(gallery + probes), *protocol))
    for title, prepare in {"Plain pixels": np.asarray, "Tan-Triggs": tan_triggs}.items():
        rows.append([title, "correlation", *figures(correlations(gallery, probes, prepare), *protocol)])
    print_table(["Method", "Score", *groups, "EER"], rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--set", choices=["imm", "yale"], default="imm")
    arguments.add_argument("--ablations", action="store_true", help="IMM only")
    arguments.add_argument("--stride", type=int, default=1, help="use every so-manyth Yale B probe")
    options = arguments.parse_args()
    {"imm": on_imm, "yale": on_yale}[options.set](options)


if __name__ == "__main__":
    main()
