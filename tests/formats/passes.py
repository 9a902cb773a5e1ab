"""A whole pass over the files of one training."""


def report_on(shop, files, now=None, **settings):
    shop.configure(trainings={"all": {"path": "in", **settings}})
    shop.put_all("in/run", files)
    shop.run("trainings", now)
    return shop.report("trainings/all/run/report.json")


def standing(report):
    return report["state"], report["unit"], report["reached"], report["planned"]
