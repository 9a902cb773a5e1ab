"""Users' YAML, read as text and within limits."""

import re
from collections.abc import Hashable
from itertools import chain
from typing import Any, ClassVar

import yaml

from traintender.core.errors import BadInputError
from traintender.core.limits import DEEPEST_YAML, LARGEST_YAML, MOST_YAML_VALUES, require_at_most

# Where one stands for an ordinary space, as in text copied from a web page, YAML takes it for a part of the word.
_MISPLACED_NO_BREAK_SPACE = re.compile("(^|[:-])\xa0|\xa0$")


class _TextLoader(yaml.SafeLoader):
    """A YAML loader that leaves scalars as text, so that the names `no` and `1.10` survive.

    Whoever expects a number converts it.
    """

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        first: [(tag, rule) for tag, rule in rules if tag.endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def scan_plain(self) -> yaml.ScalarToken:
        token: yaml.ScalarToken = super().scan_plain()
        if _MISPLACED_NO_BREAK_SPACE.search(token.value):
            problem = "it has a non-breaking space; type an ordinary one, or put the value in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=token.start_mark)
        return token

    def construct_document(self, node: yaml.Node) -> Any:
        _count_values(node, {}, 1)
        return super().construct_document(node)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` appears twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def _count_values(node: yaml.Node, counts: dict[tuple[int, int], int], depth: int) -> int:
    """Count a node's values, and refuse too many or too deep.

    An alias counts as what it stands for: a few lines of them can stand for billions, or for themselves.
    """
    if depth > DEEPEST_YAML:
        raise BadInputError(f"it is nested more than {DEEPEST_YAML} levels deep, or an alias holds itself")
    if isinstance(node, yaml.ScalarNode):
        return 1
    if (id(node), depth) not in counts:
        inner = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        counts[id(node), depth] = 1 + sum(_count_values(one, counts, depth + 1) for one in inner)
    if counts[id(node), depth] > MOST_YAML_VALUES:
        raise BadInputError(f"it holds more than {MOST_YAML_VALUES:,} values once its aliases are expanded")
    return counts[id(node), depth]


def parse_yaml(data: bytes) -> Any:
    """Parse YAML into lists, mappings, strings and None."""
    require_at_most(len(data), LARGEST_YAML)
    try:
        return yaml.load(data, _TextLoader)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise BadInputError(f"not valid YAML: {line}{error.problem}") from None
    except RecursionError:
        raise BadInputError(f"it is nested more than {DEEPEST_YAML} levels deep") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInputError(f"not valid YAML: {' '.join(str(error).split())}") from error
