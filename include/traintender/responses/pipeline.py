"""One job for each run's sampled responses."""

from collections import Counter
from itertools import islice

from pydantic import Field, PositiveInt

from traintender.core.jobs import Found, Pipeline, Result, Work, by_run
from traintender.core.ledger import blaming
from traintender.core.names import counted, safe_name
from traintender.core.places import Input, Places
from traintender.core.settings import Location, PathPattern, Settings, Text
from traintender.responses import tokenizer
from traintender.responses.histogram import draw
from traintender.responses.lengths import Sample, by_k, by_topic, describe
from traintender.responses.rows import Fields, read_shard

_TEXTS_PER_BATCH = 512
_MOST_HISTOGRAMS = 200  # more means that `topic_field` names something like an id


class ResponseSettings(Settings):
    path: PathPattern
    tokenizer: Location
    text_field: Text = "response"
    id_field: Text | None = None
    topic_field: Text | None = None
    ks: tuple[PositiveInt, ...] = Field(default=(1, 4, 8, 16), min_length=1)


def find(settings: ResponseSettings, places: Places) -> list[Found]:
    definition = places.file(settings.tokenizer) or places.file(f"{settings.tokenizer.rstrip('/')}/tokenizer.json")
    files = (file for file in places.files(settings.path) if file.name.lower().endswith((".json", ".jsonl")))
    return by_run(files, needs=[definition] if definition else [])


def do(work: Work[ResponseSettings]) -> Result:
    settings, count = work.settings, _load_tokenizer(work)
    samples: list[Sample] = []
    skipped: Counter[str] = Counter()
    for file in work.files:
        with work.reading(file):
            samples += _measure(file, settings, count, skipped)
    if not samples:
        raise work.nothing_usable("responses", work.files[0].store)

    lengths, topics = [sample.tokens for sample in samples], by_topic(samples)
    work.write("histogram.png", draw(work.job.run or work.job.source, lengths))
    histograms = _draw_topics(work, topics)
    overall = describe(lengths)
    report = {
        "tokenizer": settings.tokenizer,
        "overall": overall,
        "by_k": {str(k): describe(values) for k, values in by_k(samples, settings.ks).items()},
        "by_topic": {topic: {**describe(topics[topic]), "histogram": histograms.get(topic)} for topic in topics},
        "skipped": dict(skipped),
    }
    work.write_report("report.json", report)
    headline = f"{counted(len(samples), 'response')}, mean {overall['mean']:,.1f} tokens"
    return Result(headline + (f"; {counted(skipped.total(), 'row')} skipped" if skipped else ""))


def _load_tokenizer(work: Work[ResponseSettings]) -> tokenizer.Count:
    for definition in work.job.found.needs:
        with blaming(definition):
            return tokenizer.from_json(definition.read())
    name = work.settings.tokenizer
    places = work.job.section.places
    if places.file(f"{name.rstrip('/')}/tokenizer_config.json"):
        return tokenizer.from_transformers(places.store(name).address)
    return tokenizer.from_hub(name)


def _measure(file: Input, settings: ResponseSettings, count: tokenizer.Count, skipped: Counter[str]) -> list[Sample]:
    shard = read_shard(file, Fields(settings.text_field, settings.id_field, settings.topic_field))
    skipped.update(shard.skipped)
    samples: list[Sample] = []
    responses = iter(shard.responses)
    while batch := list(islice(responses, _TEXTS_PER_BATCH)):
        samples += [
            Sample((file.path, response.row) if response.id is None else response.id, response.topic, tokens)
            for response, tokens in zip(batch, count([response.text for response in batch]), strict=True)
        ]
    return samples


def _draw_topics(work: Work[ResponseSettings], topics: dict[str, list[int]]) -> dict[str, str]:
    largest = sorted(topics, key=lambda topic: -len(topics[topic]))[:_MOST_HISTOGRAMS]
    paths = {topic: f"histograms/{safe_name(topic)}_histogram.png" for topic in largest}
    for topic, path in paths.items():
        work.write(path, draw(topic, topics[topic]))
    for name in work.job.folder.at("histograms").index():
        if name.endswith("_histogram.png") and f"histograms/{name}" not in work.outputs:
            work.job.folder.delete(f"histograms/{name}")
    return paths


RESPONSES = Pipeline("responses", 1, "responses (*.json, *.jsonl)", find, do, batch_size=10)
