"""The settings of `morphlight model train-profiles`. Their values and meanings are in conf/train_profiles.yaml."""

from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from morphlight.settings.schema import Count, DeviceName, NonNegative, Positive, PositiveCount


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ProfileTrainSettings:
    """Which photos the profile network learns from, and for how long."""

    london_people: PositiveCount | None
    london_hold_out: Count
    congress_photos: Count | None
    device: DeviceName
    seed: Count
    steps: PositiveCount
    batch_size: PositiveCount
    learning_rate: Positive
    weight_decay: NonNegative
    reuse: PositiveCount
    pool: PositiveCount
    backgrounds: PositiveCount
