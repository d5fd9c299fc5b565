"""The settings of `morphlight match`. Their values and meanings are in conf/match.yaml."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import ConfigDict, PositiveInt, with_config

ScoreName: TypeAlias = Literal["combined", "texture", "coefficients"]
LabelRule: TypeAlias = Literal["folder", "prefix", "none"]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class MatchSettings:
    """How faces are compared, and what is written."""

    score: ScoreName | Literal["auto"]
    top_k: PositiveInt | None
    labels: LabelRule
