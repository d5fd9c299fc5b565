# @package _global_
# The values in aia_train.yaml.
