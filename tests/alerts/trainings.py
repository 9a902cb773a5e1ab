"""Trainings that hang and finish, and passes that tell routes of them."""

from tests.samples import finished_log, header, lines, train
from tests.workshop import later
from traintender.alerts.sender import send

LOG = "20240101_120000.log.json"


def configure(shop, routes, **alerts):
    sources = {name: {"path": name} for name in ("seg", "det", "lost") if name == "seg" or (shop.root / name).exists()}
    shop.configure(trainings=sources, alerts={"routes": routes, "gather": "0s", **alerts})


def hang(shop, *runs):
    for run in runs:
        shop.put(f"{run}/{LOG}", lines(header(), train(50)))


def finish(shop, run):
    shop.put(f"{run}/{LOG}", finished_log())


def tell(shop, minutes=60):
    """Monitor and send, that many minutes from now. Returns the failing routes."""
    now = later(minutes=minutes)
    shop.run("trainings", now)
    return send(shop.fleet.status(now), shop.fleet.output, "http://127.0.0.1")
