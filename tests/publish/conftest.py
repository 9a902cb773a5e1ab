import pytest

from tests.workshop import strict_json


@pytest.fixture
def fleet(shop, s3):
    class Fleet:
        work_dir = shop.root / "in/run-d8.v2"
        destination = shop.store(s3)

        def publish(self, **settings):
            shop.configure(trainings={"all": {"path": "in", "publish_to": s3, **settings}})
            shop.run("trainings")
            self.report = shop.report("trainings/all/run-d8.v2/report.json")
            self.receipt = shop.run("publish").get("all/run-d8.v2")
            listed = self.destination.stat("models.json")
            return strict_json(self.destination.read("models.json"))["models"] if listed else []

        def download(self, model):
            root = model["model_path"].removeprefix(f"{s3}/")
            for path in self.destination.index():
                if path.startswith(root):
                    shop.put(f"download/{path}", self.destination.read(path))
            return shop.root / "download" / root

    return Fleet()
