from dataclasses import FrozenInstanceError
from pathlib import Path

import hydra
import pytest
import yaml
from omegaconf import OmegaConf

from morphlight.settings.aia import AIATrainSettings
from morphlight.settings.compose import CONF, SettingsError, compose, from_dict, keyword_overrides, sweep, to_yaml
from morphlight.settings.models import ImportSettings, ScanSettings
from morphlight.settings.schema import Settings, TrainSettings
from morphlight.settings.views import RenderSettings

OPTIONS = sorted(set(CONF.glob("*/*.yaml")) - set(CONF.glob("aia_*/*")))


@pytest.mark.parametrize("path", OPTIONS, ids=lambda path: f"{path.parent.name}={path.stem}")
def test_every_option_of_every_group_composes(path):
    group = path.parent.name
    kind = ScanSettings if group == "registration" else Settings
    saved = OmegaConf.create(to_yaml(compose(kind, [f"{group}={path.stem}"])))[group]
    written = OmegaConf.load(path)
    written.pop("defaults", None)
    assert OmegaConf.merge(saved, written) == saved


@pytest.mark.parametrize("kind", [Settings, TrainSettings, ScanSettings, ImportSettings])
def test_saved_settings_read_back(kind):
    settings = compose(kind)
    assert from_dict(kind, OmegaConf.to_container(OmegaConf.create(to_yaml(settings)))) == settings


def test_overrides():
    settings = compose(Settings, ["solver=gauss_newton", "solver.damping=0.5", "max_faces=3", "device=cuda:1"])
    assert (settings.solver.method, settings.solver.damping) == ("gauss_newton", 0.5)
    assert (settings.max_faces, settings.device) == (3, "cuda:1")
    with pytest.raises(FrozenInstanceError):
        settings.max_faces = 4


def test_keywords():
    stage = next(iter(compose(Settings).preset.stages))
    keywords = {
        "max_faces": None,
        "tensorboard": True,
        "costs": {"edge": {"weight": 1e-7}},
        "preset": {"stages": {stage: {"free": ("pose", "light"), "costs": []}}},
    }
    settings = compose(Settings, ["max_faces=2", *keyword_overrides(keywords)])
    assert (settings.max_faces, settings.tensorboard, settings.costs.edge.weight) == (None, True, 1e-7)
    assert (settings.preset.stages[stage].free, settings.preset.stages[stage].costs) == (("pose", "light"), ())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("max_face=1", "no setting max_face. Did you mean max_faces?"),
        ("prest=fast", "Did you mean preset?"),
        ("preset=fsat", "no preset=fsat. Did you mean fast?"),
        ("identity=Folder", "Did you mean folder?"),
        ("reach_mm=3", "Did you mean costs.edge.reach_mm"),
        ("light.lamps=2", "needs light=phong"),
        ("zzz=1", "no setting zzz. `--cfg job` lists"),
        ("+max_face=1", "max_face"),
        ("costs.edge.wieght=1", "wieght. Did you mean costs.edge.weight?"),
        ("+costs.edge.wieght=1", "wieght"),
        ("+preset.stages.own={steps:1,free:[pose],costs:[],smaples:9}", "smaples"),
        ("+preset.stages.own={steps:1,free:[nose],costs:[]}", "nose"),
        ("solver=newton", "gauss_newton"),
        ("identity=person", "folder"),
        ("device=gpu", "device=gpu"),
        ("batch_size=0", "batch_size"),
        ("costs.pixel.sigma=nan", "sigma"),
        ("costs.pixel.weight=-1", "weight"),
        ("~batch_size", "batch_size"),
        ("batch_size=${nothing}", "nothing"),
        ("batch_size=1,2", "batch_size"),
        ("batch_size", "batch_size"),
        ("batch_size=(", "batch_size"),
        ("device=é", "device"),
        ("model=", "model"),
    ],
)
def test_mistakes_are_refused_by_name(override, message):
    with pytest.raises(SettingsError, match=message):
        compose(Settings, [override])


def test_mistyped_training_settings_are_refused():
    with pytest.raises(SettingsError, match="locale"):
        compose(TrainSettings, ["+shape_prior.locale=1"])


@pytest.mark.parametrize("name", ["my head (1).safetensors", "a,b.safetensors", "José.safetensors", "~/x=${y}"])
def test_model_paths_are_taken_as_typed(name):
    settings = compose(Settings, list(keyword_overrides({"model": Path(name)})))
    assert settings.model.source == str(Path(name).expanduser().absolute())


def test_any_model_path_can_be_saved():
    settings = compose(Settings, ["model=/a ${b, é"])
    assert yaml.safe_load(to_yaml(settings))["model"]["source"] == "/a ${b, é"


def test_text_needs_no_quotes_of_hydras():
    assert compose(RenderSettings, ["background=#80ff00"]).background == "#80ff00"
    assert compose(AIATrainSettings, ["credit=José d'Arc, 李"]).credit == "José d'Arc, 李"


def test_the_last_model_wins():
    assert compose(Settings, ["model=a.safetensors", "model=default"]).model.source == "default"
    assert compose(Settings, ["model=default", "model=a"]).model.source == str(Path("a").absolute())


def test_config_dir_adds_options(tmp_path):
    folder = tmp_path / "my conf, é"
    (folder / "solver").mkdir(parents=True)
    (folder / "solver/mine.yaml").write_text("defaults: [lm, _self_]\ndamping: 7\n")
    (folder / "solver/broken.yaml").write_text("damping: [7\n")
    solver = compose(Settings, ["solver=mine"], folder).solver
    assert (solver.method, solver.damping) == ("lm", 7)
    with pytest.raises(SettingsError, match=r"broken\.yaml"):
        compose(Settings, ["solver=broken"], folder)
    with pytest.raises(SettingsError, match="doesn't exist"):
        compose(Settings, [], tmp_path / "absent")


def test_sweep():
    assert sweep([]) == [[]]
    assert sweep(["a=x,y", "+b=range(2)", "c=[1,2]"]) == [[f"a={a}", f"+b={b}", "c=[1,2]"] for a in "xy" for b in "01"]
    assert sweep(["model=default,José (1)"]) == [["model=default"], ["model=José (1)"]]


def test_a_model_file_with_a_comma_is_not_a_sweep(tmp_path):
    (tmp_path / "a,b").touch()
    assert sweep([f"model={tmp_path}/a,b"]) == [[f"model={tmp_path}/a,b"]]


@pytest.mark.parametrize("override", ["a=(", "a=range(0)", "a=interval(0,1)", "a=glob(*)"])
def test_sweeps_that_list_no_values_are_refused(override):
    with pytest.raises(SettingsError, match="a="):
        sweep([override])


def test_works_inside_a_users_own_hydra(tmp_path):
    (tmp_path / "config.yaml").write_text("rate: 3\n")
    with hydra.initialize_config_dir(str(tmp_path), version_base=None):
        assert compose(Settings, ["batch_size=5"]).batch_size == 5
        assert hydra.compose("config") == {"rate": 3}
