"""Each pipeline's two assets: its pending work, which wakes its DAG, and its output, which users' DAGs can follow."""

from airflow.sdk import Asset, AssetAlias, AssetWatcher

from traintender_airflow.trigger import PendingWorkTrigger

# It gets one event for each new checkpoint. A task can give an asset several events only by way of an alias.
CHECKPOINTS = Asset(name="traintender.checkpoints", group="traintender")
EACH_CHECKPOINT = AssetAlias(name="traintender.each_checkpoint", group="traintender")


def output_asset(pipeline: str) -> Asset:
    """The asset that a DAG run updates when it has delivered output."""
    return Asset(name=f"traintender.{pipeline}", group="traintender")


def pending_asset(pipeline: str) -> Asset:
    """The asset that a pipeline's watcher updates when there are jobs to do."""
    watcher = AssetWatcher(name=f"traintender.{pipeline}.watcher", trigger=PendingWorkTrigger(pipeline))
    return Asset(name=f"traintender.{pipeline}.pending", group="traintender", watchers=[watcher])
