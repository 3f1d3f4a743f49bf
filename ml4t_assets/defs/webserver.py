"""Dagster's web server, with the reports on the same port and a mark for a label that is out of date."""

import os
from collections.abc import Callable
from typing import Any

from dagster_webserver import app, cli
from dagster_webserver.webserver import DagsterWebserver
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from ml4t_assets.defs.launcher import prepare_to_launch
from ml4t_assets.defs.names import BY_LABEL_TAG, LIVE_TAG
from ml4t_assets.study.workspace_path import workspace_path

# A report's script gets an origin of its own, so that it cannot read the UI's API.
_REPORT_HEADERS = {
    "Content-Security-Policy": "sandbox allow-scripts allow-downloads",
    "Cache-Control": "no-store",
}
# The queries behind "Materialize all" and "Materialize unsynced".
_LAUNCH_QUERIES = ("LaunchAssetLoaderQuery", "AssetStaleStatusQuery")


def sum_up_labels(resolve: Callable[..., Any], node: Any, info: Any, **arguments: Any) -> Any:
    """GraphQL middleware: a labelled asset is unsynced when one of its labels is.

    Lineage and "Materialize unsynced" ask without a partition, and Dagster then always answers "in sync".
    """
    field = info.field_name
    if (
        field in ("staleStatus", "staleCauses")
        and not arguments.get("partition")
        and _has(node, BY_LABEL_TAG)
    ):
        if field == "staleCauses":
            return max(node.resolve_staleCausesByPartition(info), key=len)
        if stale := [each for each in node.resolve_staleStatusByPartition(info) if each.name == "STALE"]:
            return stale[0]
    return resolve(node, info, **arguments)


def keep_days_apart(resolve: Callable[..., Any], node: Any, info: Any, **arguments: Any) -> Any:
    """GraphQL middleware: materializing a study's assets leaves out the weights that are selected with them.

    With both labels and days Dagster offers no choice, and would publish weights for every day of the holdout.
    """
    found = resolve(node, info, **arguments)
    if info.field_name == "assetNodes" and getattr(info.operation.name, "value", None) in _LAUNCH_QUERIES:
        return [each for each in found if not _has(each, LIVE_TAG)] or found
    return found


MIDDLEWARE = [sum_up_labels, keep_days_apart]


def _has(node: Any, tag: str) -> bool:
    return tag in (node.asset_node_snap.tags or ())


def _report(request: Request) -> Response:
    folder = workspace_path(None) / "reports"
    path = (folder / f"{request.path_params['study']}.html").resolve()
    if path.parent != folder.resolve() or not path.is_file():
        return PlainTextResponse("There is no such report. Materialize the study's `report` asset.", 404)
    return FileResponse(path, headers=_REPORT_HEADERS)


class _Webserver(DagsterWebserver):
    def build_graphql_middleware(self) -> list[Any]:
        return MIDDLEWARE

    def build_routes(self) -> list[Any]:
        first_page = Route("/", lambda request: RedirectResponse(os.environ["ML4T_FIRST_PAGE"]))
        return [Route("/reports/{study}.html", _report), first_page, *super().build_routes()]


if __name__ == "__main__":
    prepare_to_launch()
    app.DagsterWebserver = _Webserver  # type: ignore[misc]  # Its command takes no other class.
    cli.main()
