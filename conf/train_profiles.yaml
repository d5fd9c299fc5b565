# The recipe of the profile network: `morphlight model train-profiles`.
london_people: null     # use only the first so many; null for all
london_hold_out: 5      # leave out every Nth person, to measure on them; 0 for none
congress_photos: null   # null for all

device: auto            # auto, cpu, cuda or cuda:N
seed: 0
steps: 6500
batch_size: 48
learning_rate: 0.004
weight_decay: 0.05
reuse: 8                # steps for each batch of new scenes
pool: 200               # batches of scenes that are kept to draw from
backgrounds: 1024
