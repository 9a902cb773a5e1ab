import json
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.mixtures.studies import DOMAINS, STUDY, configure, finish, mixtures, report
from traintender.core.errors import BadInputError
from traintender.mixtures.user_template import TemplateText, UserTemplate

EXAMPLES = Path(__file__).parents[2] / "deploy/examples/templates"
EACH = 'train:\n<% each %>\n  "<% domain %>": <% weight %>\n<% end %>\n'
AS_JSON = '{"run": "<% name %>", "mix": {<% each , %>"<% domain %>": <% weight %><% end %>}}'


def render(text, mixture=(75, 25, 0), grid=100):
    template = UserTemplate(TemplateText(suffix="", text=text), ["web", "code", "books"], grid)
    return template.render(mixture, "n7").decode()


def drawn(shop):
    one = shop.report("mixtures/study/round-0001/round.json")
    return {
        number: {domain: steps / one["grid"] for domain, steps in zip(DOMAINS, row, strict=True)}
        for number, row in enumerate(one["mixtures"], 1)
    }


def files(shop, folder="round-0001"):
    return {path.name: path.read_text() for path in (shop.root / STUDY / folder).glob("n*")}


def test_the_megatron_example_gives_a_blend_without_the_zero_weights_that_megatron_refuses():
    script = render((EXAMPLES / "megatron_blend.sh").read_text()) + 'printf "%s\\n" "$RUN_NAME" "${DATA_ARGS[@]}"'
    printed = subprocess.check_output(["bash", "-c", f"DATA_DIR=/d\n{script}"], text=True).split()
    assert printed == ["n7", "--data-path", "0.75", "/d/web_text_document", "0.25", "/d/code_text_document"]


@pytest.mark.parametrize(
    ("mixture", "weights"), [((75000, 25000, 0), [0.75, 0.25]), ((0, 99999, 1), [0, 0.99999, 1e-5])]
)
def test_the_yaml_example_keeps_its_own_braces_and_dollars(mixture, weights):
    config = yaml.safe_load(render((EXAMPLES / "my_trainer.yaml").read_text(), mixture, 100_000))
    assert config["output_dir"] == "${oc.env:SCRATCH}/proxies/n7"
    assert [one["weight"] for one in config["datasets"]] == weights


@given(st.text("{}$%<>\\[]#@ a\r\n\x0c\u2028é").filter(lambda text: not text.endswith("<")))
def test_all_but_the_tags_stays_as_it_is(text):
    tags = "\n<%weight web%> <% weight code %> <%  weight  books  %>\n"
    own = text.replace("<%", "<%%")
    assert render(own + tags + own) == f"{text}\n0.75 0.25 0.0\n{text}"


@given(st.lists(st.integers(0, 5000), min_size=3, max_size=3).filter(any))
def test_each_gives_every_weight_above_zero_with_its_domain(mixture):
    expected = {name: steps / 5000 for name, steps in zip(["web", "code", "books"], mixture, strict=True) if steps}
    assert json.loads(render(AS_JSON, mixture, 5000)) == {"run": "n7", "mix": expected}
    assert yaml.safe_load(render(EACH.replace("\n", "\r\n"), mixture, 5000)) == {"train": expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n<% weight wbe %>", "line 2: `<% weight wbe %>` names no domain of the prior; did you mean `web`"),
        ("<% if boks %><% end %>", "did you mean `books`"),
        ("<% if %><% end %>", "names no domain"),
        ("<% weight web %> <% weight web %> <% weight books %>", "no place for the weight of `code`;"),
        ("<% weight web %> <% weight books %>\n  # <% weight code %>", "no place for the weight of `code`;"),
        ("{web} ${code} {{ books }}", "no place for the weight of `web`, or for 2 more"),
        ("<% each %><% domain %><% end %>", "no place for the weight of `web`"),
        ("<% each %><% weight %><% end %>", "needs `<% domain %>`"),
        ("<% each %><% domain %><% weight web %><% end %>", "not about that domain alone"),
        ("<% if web %><% weight code %><% end %>", "not about that domain alone"),
        ("<% weight %>", "belongs inside"),
        ("<% wieght web %>", "did you mean `weight`"),
        ("<% __import__('os').getcwd() %>", "is unknown"),
        ("<% name.upper() %>", "is unknown"),
        ("<% name web %>", "takes nothing"),
        ("<% weight web\n%>", "line 1: `<%` has no `%>`"),
        ("<% weight web <% weight code %>", "has no `%>`"),
        ("<% each %>", "has no `<% end %>`"),
        ("<% end %>", "has no `each` or `if`"),
        ("<% each %><% if web %>", "stands inside the block of line 1"),
    ],
)
def test_a_template_that_could_give_a_wrong_blend_is_refused(text, message):
    with pytest.raises(BadInputError, match=message):
        render(text)


def test_no_round_is_drawn_for_a_template_that_is_missing_or_wrong(shop):
    configure(shop, template="mix.json", count=3)
    shop.run("mixtures")
    assert shop.kinds == ["source_missing"]
    shop.put("mix.json", "<% weight wbe %>")
    assert "mix.json: line 1" in shop.run("mixtures")["study"].headline
    assert not (shop.root / STUDY / "round-0001").exists()


def test_a_round_without_results_follows_the_template_and_keeps_its_weights(shop):
    configure(shop, count=3)
    shop.run("mixtures")
    before, record = files(shop), shop.report("mixtures/study/round-0001/round.json")

    shop.put("mix.json.in", AS_JSON)
    configure(shop, count=3, template="mix.json.in")
    shop.run("mixtures")
    assert {name: json.loads(text) for name, text in files(shop).items()} == {
        f"n{number}.json": {"run": f"n{number}", "mix": {domain: one for domain, one in weights.items() if one}}
        for number, weights in drawn(shop).items()
    }
    third = {"name": "n3", "round": 1, "file": "round-0001/n3.json", "state": "waiting", "launch_failed": False}
    assert report(shop)["configs"][2] == third
    assert shop.states("mixtures") == {"study": "current"}

    configure(shop, count=3)
    shop.run("mixtures")
    assert (files(shop), shop.report("mixtures/study/round-0001/round.json")) == (before, record)
    assert shop.states("mixtures") == {"study": "current"}


def test_a_round_with_a_result_keeps_its_template_and_is_restored_from_it(shop):
    shop.put("mine.yaml", EACH)
    configure(shop, count=3, template="mine.yaml", losses="losses.csv", target="loss")
    shop.run("mixtures")
    before = files(shop)
    finish(shop, {1: drawn(shop)[1]})
    shop.put("mine.yaml", EACH + "steps: 9\n")
    (shop.root / STUDY / "round-0001/n2.yaml").unlink()
    shop.run("mixtures", new_round=True)
    assert files(shop) == before
    assert yaml.safe_load(files(shop, "round-0002")["n4.yaml"])["steps"] == 9
    assert list(mixtures(shop)) == [1, 2, 3, 4, 5, 6]


@pytest.mark.slow
def test_the_best_mixture_is_rendered_too(shop):
    configure(shop, losses="losses.csv", target="loss", max_rounds=1)
    shop.run("mixtures")
    finish(shop, drawn(shop))
    shop.run("mixtures")
    shop.put("mix.json", AS_JSON)
    configure(shop, losses="losses.csv", target="loss", max_rounds=1, template="mix.json")
    shop.run("mixtures")
    (best,) = (shop.root / STUDY).glob("best*")
    assert best.name == report(shop)["best_file"] == "best.json"
    assert json.loads(best.read_text()) == {"run": "best", "mix": report(shop)["best"]["weights"]}
