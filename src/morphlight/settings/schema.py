"""The settings' types and valid ranges. Their values and meanings are in conf/, and nowhere else."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config

from morphlight.settings.lights import LightSettings

RasteriserName = Literal["auto", "pytorch3d", "builtin"]
DeviceName = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
CropSize = Annotated[int, Field(ge=32, le=2048)]

# Nested dataclasses inherit this, so a mistyped key is refused at any depth.
_strict = with_config(ConfigDict(extra="forbid"))


@dataclass(frozen=True)
class SolverSettings:
    method: Literal["lm", "gauss_newton"]
    damping: Positive
    tolerance: NonNegative


@dataclass(frozen=True)
class ModelSettings:
    source: str


@dataclass(frozen=True)
class PixelSettings:
    weight: NonNegative
    sigma: Positive
    robust_scale: Positive
    chroma_weight: NonNegative


@dataclass(frozen=True)
class EdgeSettings:
    weight: NonNegative
    sigma_mm: Positive
    reach_mm: Positive
    points: PositiveCount


@dataclass(frozen=True)
class LandmarkSettings:
    weight: NonNegative
    own_error: Positive
    feature_error: NonNegative
    feature_reach_mm: Positive
    broad_error: NonNegative
    broad_reach_mm: Positive
    given_sigma_mm: Positive


@dataclass(frozen=True)
class PriorSettings:
    identity_weight: Positive
    albedo_weight: Positive
    expression_sigma: Positive
    expression_asymmetry_sigma: Positive
    smile_sigma: NonNegative
    eye_sigma: NonNegative
    expression_sparsity: NonNegative
    distance_mm: Positive
    log_distance_sigma: Positive


@dataclass(frozen=True)
class OcclusionSettings:
    least_contrast: Positive
    times_usual: Positive
    spread_mm: Positive
    landmark_doubt: NonNegative


@dataclass(frozen=True)
class CostSettings:
    pixel: PixelSettings
    edge: EdgeSettings
    landmark: LandmarkSettings
    prior: PriorSettings
    occlusion: OcclusionSettings


Block = Literal["light", "pose", "expression", "identity", "albedo"]


@dataclass(frozen=True)
class Stage:
    steps: Count
    free: tuple[Block, ...]
    costs: tuple[Literal["landmark", "edge", "pixel"], ...]
    identity_modes: Count | None = None
    albedo_modes: Count | None = None
    samples: Count = 0
    shrink: PositiveCount = 1
    leniency: Positive = 1.0
    search_light: bool = False
    find_occlusion: bool = False
    uncertainty: bool = False
    steps_per_jacobian: PositiveCount = 1


@dataclass(frozen=True)
class Preset:
    crop_size: CropSize
    stages: dict[str, Stage]
    quick_landmarks: bool = False


@dataclass(frozen=True)
class StartSettings:
    three_points: bool
    few_points: Count
    point_sigma_mm: Positive
    poses: PositiveCount
    pose_spacing: Positive
    pose_margin: NonNegative
    crop_size: CropSize
    stages: dict[str, Stage]
    keep: dict[str, PositiveCount]
    spread: dict[str, Positive]
    identity_weight: Positive
    correlation_worth: NonNegative
    outline_worth: NonNegative
    equalise_background: bool
    stretch_contrast: bool
    edge_steps: Count
    edge_step_size: Positive
    restore: Stage


@dataclass(frozen=True)
class QualitySettings:
    max_landmark_error_mm: Positive
    min_correlation: float
    unconfirmed_margin: NonNegative
    sure_correlation: float
    max_identity_rms: Positive


@dataclass(frozen=True)
class PersonSettings:
    min_likeness: float
    set_apart: bool
    texture_size: Annotated[int, Field(ge=32, le=4096)] | None


@dataclass(frozen=True)
class TemporalSettings:
    weight: NonNegative
    sigma_mm: Positive
    movement_mm: Positive
    reach_seconds: Positive


@dataclass(frozen=True)
class VideoSettings:
    overlay: bool
    mesh: bool
    preview: bool
    key_frames: PositiveCount
    lookahead: Count
    search_seconds: NonNegative
    cut_change: Positive
    temporal: TemporalSettings
    stages: dict[str, Stage]

    def __post_init__(self) -> None:
        if not any(stage.steps and stage.free for stage in self.stages.values()):
            raise ValueError("At least one of the stages must take a step.")


@dataclass(frozen=True)
class CameraSettings:
    focal_px: Positive | None
    focal_35mm: Positive | None
    exif: bool


@dataclass(frozen=True)
class RaySettings:
    address: str | None
    actors: PositiveCount | None
    cores: PositiveCount | None


@dataclass(frozen=True)
class OutputSettings:
    mesh: bool
    preview: bool
    mask: bool
    only: Literal["jsonl", "parquet"] | None
    tensorboard_faces: Count


@_strict
@dataclass(frozen=True)
class Settings:
    """Everything that a fit can be told."""

    model: ModelSettings
    light: LightSettings
    costs: CostSettings
    solver: SolverSettings
    start: StartSettings
    preset: Preset
    person: PersonSettings
    video: VideoSettings
    camera: CameraSettings
    quality: QualitySettings
    output: OutputSettings
    identity: Literal["face", "folder"]
    device: DeviceName
    renderer: RasteriserName
    batch_size: PositiveCount | None
    max_faces: PositiveCount | None
    min_face_size: Positive | None
    engine: Literal["local", "ray"]
    ray: RaySettings
    workers: Count | None
    timeout_seconds: Positive | None
    tensorboard: bool


@dataclass(frozen=True)
class ShapePriorSettings:
    local: NonNegative
    broad: NonNegative
    asymmetry: NonNegative
    population: NonNegative
    weight: NonNegative


@dataclass(frozen=True)
class StudioSettings:
    distance_mm: Positive
    profile_yaw: Positive
    kept_prior: Positive
    placing: dict[str, Stage]
    joint: dict[str, Stage]


@_strict
@dataclass(frozen=True)
class TrainSettings:
    """The recipe of the default model."""

    name: str
    seed: int
    identity_modes: PositiveCount
    albedo_modes: PositiveCount
    texture_size: Annotated[int, Field(ge=32, le=1024)]
    shape_prior: ShapePriorSettings
    calibration_renders: PositiveCount
    rounds: Count
    studio: StudioSettings
    london_people: PositiveCount | None
    london_hold_out: Count
    congress_photos: Count | None
