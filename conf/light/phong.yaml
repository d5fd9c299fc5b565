# Ambient light and distant lamps, with highlights and cast shadows.
model: phong
lamps: 1              # 1 to 3
shadows: true
shininess: 8.0        # the exponent of Phong's highlight
exposure_sigma: 0.2   # spread of the face's mean shading about 1: the tighter, the more brightness counts as skin tone
colour_sigma: 0.03    # spread of the light's chroma about white
contrast_sigma: 0.2   # spread of the logarithm of the exponent that stands for the camera's response
