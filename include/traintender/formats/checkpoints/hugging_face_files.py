"""The names of the files that make a Hugging Face model."""

import re

_STEM = r"(model|pytorch_model|adapter_model)"
WEIGHTS = re.compile(rf"{_STEM}(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?\Z")
ENTRY_POINT = re.compile(rf"{_STEM}\.(safetensors|bin)(\.index\.json)?")
SHARD = re.compile(rf"(?P<stem>{_STEM})-\d+-of-(?P<count>\d+)(?P<suffix>\.safetensors|\.bin)")
TOKENIZER_FILE = (
    r"(tokenizer|(tokenizer|\w*processor)_config|special_tokens_map|added_tokens|normalizer|tekken|vocab)\.json"
    r"|chat_template\.(json|jinja)|(vocab|merges)\.txt|[^/]*\.(model|tiktoken|spm)|(tokenization|\w*processing)_\w+\.py"
)
MODEL_FILE = (
    rf"{WEIGHTS.pattern}|{TOKENIZER_FILE}|README\.md|(adapter_|generation_)?config\.json"
    r"|(modeling|configuration)_\w+\.py"
)
MODULES = "modules.json"  # sentence-transformers' list of a model's parts
# What a loader looks for by name, besides the config and the tokenizer.
PART_OF_MODEL = (
    r"(modules|sentence_\w+_config|config_sentence_transformers|quantiz(e|ation)_config|audio_tokenizer_config)\.json"
    r"|(additional_chat_templates|custom_generate|\w+_tokenizer)/[^/]+"
)
