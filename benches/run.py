#!/usr/bin/env python3
"""Runs a benchmark against target/dist/mcp-router. docs/performance.md and docs/search.md have the figures."""

import argparse
from pathlib import Path

import agents
import bystander
import commands
import quality
import scale
import speed

PLAIN = [agents.agents, speed.call, speed.throughput, speed.large_result, speed.start_up]
PLAIN += [commands.commands, scale.history, bystander.bystander]
WITH_SUITE = [quality.retrieval, quality.learning, speed.search, scale.growth, scale.memory, scale.soak]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = parser.add_subparsers(required=True)
    for benchmark in [*PLAIN, *WITH_SUITE]:
        command = choices.add_parser(benchmark.__name__.replace("_", "-"))
        command.set_defaults(benchmark=benchmark)
        if benchmark in WITH_SUITE:
            about = "a folder with catalog.json and queries.jsonl; benches/suite unless given"
            command.add_argument("suite", type=Path, nargs="?", default=Path(__file__).parent / "suite", help=about)
    options = vars(parser.parse_args())
    options.pop("benchmark")(**options)


if __name__ == "__main__":
    main()
