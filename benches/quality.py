"""How often search finds the right tool, and how much use teaches it."""

import re
from pathlib import Path
from statistics import mean

from harness import KEYWORD, Client, Json, load_suite, report, serving


def rank(window: Client, case: Json) -> int:
    """From 1; 0 where no relevant tool is among the ten."""
    return next((n for n, found in enumerate(window.search(case["query"]), 1) if found in case["relevant"]), 0)


def hits(ranks: list[int]) -> dict[str, float]:
    return {f"hit@{top}": mean(0 < rank <= top for rank in ranks) for top in (1, 5)}


def named_ids(reply: str) -> set[str]:
    """The ids on a reply's cards, and those that it gives as `SERVER: tool, tool`."""
    ids = set(re.findall(r"^- \[(.+?)\] ", reply, re.MULTILINE))
    for server, names in re.findall(r"^(\S+): (.+)$", reply, re.MULTILINE):
        ids.update(f"{server}::{name}" for name in names.split(", "))
    return ids


def is_chinese(case: Json) -> bool:
    return bool(re.search("[\u4e00-\u9fff]", case["query"]))


def measure(name: str, window: Client, cases: list[Json]) -> None:
    """A case with no relevant tool should get a warning, and the others should not."""
    for is_answerable in True, False:
        part = [case for case in cases if bool(case["relevant"]) == is_answerable]
        if not part:
            continue
        replies = [window.call("search_tools", {"query": case["query"]}) for case in part]
        figures = {"warned": mean(reply.startswith("No ") for reply in replies)}
        if is_answerable:
            named = mean(bool(named_ids(reply) & set(case["relevant"])) for case, reply in zip(part, replies))
            figures |= {**hits([rank(window, case) for case in part]), "named": named, "chars": mean(map(len, replies))}
        report(f"{name}, {len(part)} {'queries' if is_answerable else 'that no tool serves'}", **figures)


def retrieval(suite: Path) -> None:
    catalog, cases = load_suite(suite)
    chinese = [case for case in cases if is_chinese(case)]
    # An English query may quote a Chinese name. Only a suite that needs the second model waits for it.
    is_bilingual = len(chinese) > len(cases) / 5
    parts = {"English": [case for case in cases if not is_chinese(case)], "Chinese": chinese}
    hybrid = {"search": {"multilingual": is_bilingual or "auto"}}
    for mode, settings in {"hybrid": hybrid, "keyword": KEYWORD}.items():
        with serving(catalog, settings) as (_, window):
            for language, part in (parts if is_bilingual and len(chinese) < len(cases) * 0.9 else {"all": cases}).items():
                measure(f"{suite.name}, {mode}, {language}", window, part)


def learning(suite: Path) -> None:
    """The tools must take no arguments, so that calling them succeeds."""
    catalog, cases = load_suite(suite)
    cases = [case for case in cases if case["relevant"]]
    for taught, held_out in (0, 1), (1, 0):
        with serving(catalog, {}) as (router, window):
            before = [rank(window, case) for case in cases]
            report(f"half {held_out}, before", **hits(before[held_out::2]))
            # In a window of its own, a call cannot be taken for the answer to a held-out query.
            for case in cases[taught::2]:
                with router.window() as teacher:
                    if rank(teacher, case):
                        teacher.execute(case["relevant"][0], {})
            after = [rank(window, case) for case in cases[held_out::2]]
            report(f"half {held_out}, after learning from the other", **hits(after))

    with serving(catalog, {}) as (router, window):
        runners_up = [case for case, place in zip(cases, before) if 2 <= place <= 8]
        promoted = []
        for case in runners_up:
            with router.window() as teacher:
                for _ in range(3):
                    rank(teacher, case)
                    teacher.execute(case["relevant"][0], {})
                promoted.append(rank(teacher, case) == 1)
        report("ranked 2nd to 8th, then chosen three times", queries=len(promoted), first=mean(promoted))
