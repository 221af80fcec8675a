"""Fails unless the proxy refused and warned by exactly the given rules, and complained of nothing else.

Usage: complaints.py METRICS LOG 'RULE VERDICT,...'
"""

import re
import sys
from pathlib import Path

TROUBLE = re.compile(
    r"redfence_(client_findings|link_failures|link_wait_timeouts|protocol_errors|reply_timeouts"
    r"|unguarded_commands|unsent_commands)_total"
)


def complaints(metrics, log, expected):
    hits = set()
    for line in metrics:
        if line.startswith("#") or line.endswith(" 0"):
            continue
        labels = dict(re.findall(r'(\w+)="([^"]*)"', line))
        if labels.get("action") in ("deny", "warn"):
            hits.add((labels["rule"], labels["action"]))
        elif TROUBLE.match(line):
            yield line
    if hits != expected:
        yield f"its verdicts were {sorted(hits)}, not {sorted(expected)}"
    for line in log:
        if re.search(r"\b(WARN|ERROR|panicked)\b", line) and not any(f'rule="{rule}"' in line for rule, _ in expected):
            yield line


if __name__ == "__main__":
    metrics, log = (Path(path).read_text().splitlines() for path in sys.argv[1:3])
    expected = {tuple(hit.split()) for hit in sys.argv[3].split(",") if hit}
    if not any(line.startswith("redfence_commands_total") and not line.endswith(" 0") for line in metrics):
        sys.exit("Nothing went through the proxy.")
    if found := list(complaints(metrics, log, expected)):
        sys.exit("\n".join(["The proxy complained:", *found]))
