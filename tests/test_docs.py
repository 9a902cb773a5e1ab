"""The manual's examples are true. With REWRITE_GUIDES=1, the pages in `GUIDES` get the present output."""

import json
import os
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from tests import samples
from tests.alerts.webhook import listening
from tests.guides import STARTS
from tests.transcripts import comparable, followed, fractions
from traintender.cli.app import app
from traintender.cli.findings_index import findings_index
from traintender.cli.schema import fleet_schema
from traintender.fleet import FleetFile, load_fleet

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = [ROOT / "docs/tutorial.md", ROOT / "docs/running.md", *sorted(ROOT.glob("docs/how-to/*.md"))]
SCHEMA = ROOT / "include/traintender/fleet.schema.json"


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("traintender ")]


FLEETS = {
    f"{name_of(page)} {number}": text
    for page in PAGES
    for number, text in enumerate(blocks(page, "yaml"), 1)
    if yaml.safe_load(text).keys() & FleetFile.model_fields.keys()
}
# With its commented examples switched on.
FLEETS["include/fleet.yaml"] = re.sub(r"^# (?= +\S|\w+:)", "", (ROOT / "include/fleet.yaml").read_text(), flags=re.M)


@pytest.mark.parametrize("text", FLEETS.values(), ids=FLEETS)
def test_fleet_examples_load_and_fit_the_schema(shop, monkeypatch, text):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "json://127.0.0.1:1" if name.endswith("URL") else "dummy")
    shop.put("fleet.yaml", text)
    assert load_fleet(shop.fleet_file).file.model_fields_set
    jsonschema.validate(json.loads(json.dumps(yaml.safe_load(text), default=str)), json.loads(SCHEMA.read_bytes()))


def test_the_shipped_schema_is_current():
    assert SCHEMA.read_bytes() == fleet_schema(), "run `make schema`"


def test_the_index_of_findings_is_current():
    assert (ROOT / "docs/findings.md").read_text() == findings_index(), "run `make schema`"


@pytest.mark.parametrize(
    "text",
    [
        "evalz: {}",
        "settle: 5",
        "evals: {a: {}}",
        "evals: {a: {path: x, batch_size: many}}",
        "evals: {a: {path: x, b: 1}}",
    ],
)
def test_the_schema_finds_mistakes(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), json.loads(SCHEMA.read_bytes()))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_commands_succeed_in_their_order(shop, s3, gpt2, monkeypatch, page):
    monkeypatch.chdir(shop.root)
    shop.put_all("tmp/run1", samples.dlio_run())
    shop.put_all(
        ".",
        {
            "results/tr3d_1000.json": samples.results(0.5),
            "samples/a.json": [{"id": 1, "subject": "algebra", "response": "one two"}],
            "prior.yaml": "code: 1B\nweb: 3B\nbooks: 2B\n",
            "configs/fcn.py": "lr = 0.1",
            "work_dirs/fcn/20240101_120000.log.json": samples.finished_log(),
            "work_dirs/fcn/iter_200.pth": samples.saved(samples.trained()),
        },
    )
    for line in commands(page):
        command, _, target = line.partition("#")[0].replace("s3://models", s3).partition(">")
        ended = CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False)
        assert ended.exit_code == 0, (line, ended.output)
        if target:
            shop.put(target.strip(), ended.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_guides_show_what_their_commands_print(shop, monkeypatch, page):
    STARTS[page.stem](shop)
    with listening() as slack:
        monkeypatch.setenv("SLACK_URL", slack.url())
        real = followed(page.read_text(), shop.root)
    if os.environ.get("REWRITE_GUIDES"):
        page.write_text(real)
    assert comparable(real) == comparable(page.read_text()), "if the change is meant, run this with REWRITE_GUIDES=1"
    assert fractions(real) == pytest.approx(fractions(page.read_text()), rel=0.02)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (path, anchor)


def test_the_readme_leads_to_every_page():
    index = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [name_of(page) for page in PAGES[1:] if f"(docs/{name_of(page)})" not in index] == []
