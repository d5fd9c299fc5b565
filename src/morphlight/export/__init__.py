"""Fitted faces as files for other programs: meshes, glTF assets, tables and maps."""

from morphlight.export.asset import Asset, Motion
from morphlight.export.files import save_asset
from morphlight.export.maps import Maps

__all__ = ["Asset", "Maps", "Motion", "save_asset"]
