"""The AIA model on IMM's 58 published points: trained on types 1 and 2, and tested on types 1 and 5 (spot-lit).

The person under test is left out of training and of the lighting examples, which are relit 3D fits. Each picture is
fitted from four starts: the mean shape in the true pose, moved ±20 pixels in x and y.
`aia_preset=aam` measures a plain AAM.
"""

from dataclasses import replace

from aia_common import Errors, add_table_options, imm, parser, train_settings, trained

from morphlight.aia import point_to_point
from morphlight.aia.relighting import relit_examples
from morphlight.geometry.procrustes import align


def main():
    arguments = parser(__doc__)
    add_table_options(arguments)
    options = arguments.parse_args()
    settings = train_settings(*options.overrides)
    (frontal, outlines), (smiling, _), (spot_lit, _) = imm(1), imm(2), imm(5)
    one_more = replace(settings.lighting, people=settings.lighting.people + 1)
    relit = relit_examples(frontal, settings.resolution, one_more)

    errors = Errors(range(len(frontal)), options)
    for person in errors.people:
        examples = [each for kind in (frontal, smiling) for other, each in enumerate(kind) if other != person]
        lighting = [each for other, each in relit.items() if other != person][: settings.lighting.people]
        fitter = trained(examples, lighting, settings, outlines, options.fit)
        errors.measure("Type 1", person, fitter, [frontal[person]])
        errors.measure("Type 5", person, fitter, [spot_lit[person]])
    errors.report()

    pairs = zip(frontal, spot_lit, strict=True)
    apart = sum(point_to_point(align(a.points, b.points)(a.points), b.points) for a, b in pairs) / len(frontal)
    print(f"\nA person's published points on types 1 and 5 are {apart:.2f} px apart, after the best similarity.")


if __name__ == "__main__":
    main()
