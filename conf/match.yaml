# Recognition: `morphlight match`. Settings that are not here go to the fit of any photos.
# combined: skin detail and coefficients; texture: the detail alone; coefficients: their cosine;
# auto: combined, but coefficients for the top_k of over two million pairs
score: auto
top_k: null         # list only each probe's best so many, a row each; null writes every score
labels: folder      # who is in a photo, for the measures: folder, prefix (its name up to the first - _ or space) or none
