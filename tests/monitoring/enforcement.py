"""What the Prometheus Operator does to a PrometheusRule under `enforcedNamespaceLabel: namespace`.

It does not touch the queries in the annotations.
"""

import copy
import re
from typing import Any

# A string, which stays as it is, or a selector. Every selector of the rules has one of these names.
_SELECTOR = re.compile(r'"[^"]*"|\b((?:\w+:)?lease_identity_[\w:]+|up|ALERTS)\b(?:\{([^}]*)\})?')
_MATCHER = re.compile(r'(\w+)(?:=~|!~|!=|=)"[^"]*"')


def enforced(rule_file: dict[str, Any], namespace: str) -> dict[str, Any]:
    def rewrite(selector: re.Match) -> str:
        if not selector[1]:
            return selector[0]
        kept = [m[0] for m in _MATCHER.finditer(selector[2] or "") if m[1] != "namespace"]
        return selector[1] + "{" + ",".join([*kept, f'namespace="{namespace}"']) + "}"

    rule_file = copy.deepcopy(rule_file)
    for group in rule_file["groups"]:
        for rule in group["rules"]:
            rule["expr"] = _SELECTOR.sub(rewrite, rule["expr"])
            rule["labels"] = rule.get("labels", {}) | {"namespace": namespace}
    return rule_file
