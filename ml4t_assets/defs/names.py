"""What a study's assets, groups, jobs and tags are called in Dagster."""

from __future__ import annotations

from typing import TYPE_CHECKING

import dagster as dg

if TYPE_CHECKING:  # The web server needs these names, and none of the numerical libraries.
    from ml4t_assets.study.definition import Definition

LOCATION = "ml4t_assets.defs.definitions"
# The tags of a labelled asset, and of one that belongs to daily use.
BY_LABEL_TAG, LIVE_TAG = "ml4t/by_label", "ml4t/live"
# What follows a study's name in the first part of its assets' keys.
KEY_SUFFIXES = ("", "_source", "_live")


def asset_key(study: Definition, key: str) -> dg.AssetKey:
    return dg.AssetKey([study.name, *key.split("/")])


def source_key(study: Definition, root: str) -> dg.AssetKey:
    """The data files, as an asset without inputs reads them."""
    return dg.AssetKey([f"{study.name}_source", f"{root}_files"])


def live_key(study: Definition, name: str) -> dg.AssetKey:
    return dg.AssetKey([f"{study.name}_live", name])


def identifier(*parts: str) -> str:
    """A name for a group, step, job or schedule. Dagster allows these no hyphen."""
    return "_".join(parts).replace("-", "_").replace("/", "_")


def study_job(name: str) -> str:
    return identifier(name, "study")


def weights_job(name: str) -> str:
    return identifier(name, "weights")


def observe_job(name: str) -> str:
    return identifier(name, "observe_files")


def days_name(study: Definition) -> str:
    """The name of the weights' partitions. Only the data can tell which days they are, so runs add them."""
    return identifier(study.name, "days")
