"""Makes docs/figure.jpg from matplotlib's public-domain portrait of Grace Hopper: photo, fit, frontalised, relit."""

from pathlib import Path

import numpy as np
from common import parser
from matplotlib import cbook, font_manager
from PIL import Image, ImageDraw, ImageFont

import morphlight
from morphlight.io.images import read_image, to_picture
from morphlight.report.preview import contact_sheet

SIDE = 240
HEAD = (40, 10, 440, 410)
GROUND = "#30343b"
FRONTAL = {"yaw": 0, "pitch": 0, "roll": 0}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/figure.jpg")
    options = arguments.parse_args()
    photo = read_image(Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    face = morphlight.Fitter(*options.overrides).fit(photo)[0]
    middle, reach = face.box.reshape(2, 2).mean(0), 0.9 * np.ptp(face.box[1::2])
    box = np.concatenate([middle - reach, middle + reach]).round().astype(int).tolist()
    plain = {"size": 2 * SIDE, "background": GROUND}
    panels = {
        "Photo": photo.crop(box),
        "Fit": to_picture(face.render(surface="shape", into=photo)).crop(box),
        "Frontalised": to_picture(face.render(**FRONTAL, light="neutral", **plain)).crop(HEAD),
        "Turned": to_picture(face.render(yaw=30, light="studio", **plain)).crop(HEAD),
        "Relit": to_picture(face.render(light=(65, 15), ambient=0.1, into=photo)).crop(box),
    }
    sheet = contact_sheet(
        [each.resize((SIDE, SIDE), Image.Resampling.LANCZOS) for each in panels.values()], len(panels)
    )
    draw, font = ImageDraw.Draw(sheet), ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 14)
    for column, title in enumerate(panels):
        draw.text((column * SIDE + 8, SIDE - 8), title, "white", font, "ls", stroke_width=2, stroke_fill="black")
    sheet.save(options.output, quality=88)


if __name__ == "__main__":
    main()
