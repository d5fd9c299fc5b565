# New pictures of fitted faces: `morphlight render`.
view: frontal       # frontal, fitted, left, right, left_profile, right_profile, shape (grey, as fitted) or turntable
yaw: null           # degrees from the line of sight; each angle that is given replaces the view's
pitch: null
roll: null
relight: fitted     # fitted, neutral, front, left, right, top, bottom, studio, or a lamp's [azimuth, elevation]
ambient: 0.25       # the share of the new light that doesn't come from its lamp
expression: fitted  # fitted, neutral, smile, surprise, or units such as {jawOpen: 0.5}
surface: photo      # photo: its skin; model: the fitted albedo; shape: grey
background: black   # photo, transparent, a colour's name, or [red, green, blue] from 0 to 1
size: 512           # pixels across; with background=photo the picture has the photo's size
format: png         # png, jpg or webp; a turntable is a GIF unless this is webp
texture: false      # also write the skin in the model's UV atlas

turntable:
  frames: 24
  sweep: 45.0       # degrees to either side; 180 goes right round
  seconds: 3.0
