"""How far fitted eyelids close in the blinks of the GRID clips, which played no part in tuning.

The opening is the gap between the lids over the eye's width, in the picture, averaged over both eyes. A clip has a
blink if MediaPipe's mesh, run from frame to frame, falls under 80% of its median opening; the blink is at its least.
"""

import numpy as np
from common import parser, print_table
from video import CLIPS, OPENINGS, mediapipe, opening, tracked

import morphlight
from morphlight.io.video import read_video

BLINK = 0.8


def eye_opening(landmarks):
    return opening(landmarks, *OPENINGS["Lids"][2:]) / opening(landmarks, [36, 42], [39, 45])


def main():
    fitter, rows = morphlight.Fitter(*parser(__doc__).parse_args().overrides), []
    for clip in CLIPS:
        pictures = [frame.picture for frame in read_video(clip)]
        meshes = mediapipe(fitter, pictures)
        theirs = opening(meshes, *OPENINGS["Lids"][:2]) / opening(meshes, [33, 362], [133, 263])
        if theirs.min() < BLINK * np.median(theirs):
            ours = eye_opening(np.array([face.landmarks for face in tracked(fitter, pictures)]))
            blink = theirs.argmin()
            values = np.median(theirs), theirs[blink], np.median(ours), ours[blink]
            rows.append([clip.stem, blink, *(f"{each:.2f}" for each in values)])
    print_table(["Clip", "Frame", "The mesh: median", "In the blink", "Tracked: median", "In the blink"], rows)


if __name__ == "__main__":
    main()
