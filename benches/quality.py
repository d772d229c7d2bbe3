"""How often search finds the right tool, and how much use teaches it."""

from pathlib import Path
from statistics import mean

from harness import KEYWORD, Client, Json, load_suite, report, serving


def rank(window: Client, case: Json) -> int:
    """From 1; 0 where no relevant tool is among the ten."""
    return next((n for n, found in enumerate(window.search(case["query"]), 1) if found in case["relevant"]), 0)


def hits(ranks: list[int]) -> dict[str, float]:
    return {f"hit@{top}": mean(0 < rank <= top for rank in ranks) for top in (1, 5)}


def retrieval(suite: Path) -> None:
    catalog, cases = load_suite(suite)
    # Only a suite that needs the second model waits for it.
    hybrid = {"search": {"multilingual": sum(not case["query"].isascii() for case in cases) > len(cases) / 2 or "auto"}}
    for name, settings in {"hybrid": hybrid, "keyword": KEYWORD}.items():
        with serving(catalog, settings) as (_, window):
            report(f"{suite.name} {name}", **hits([rank(window, case) for case in cases]))


def learning(suite: Path) -> None:
    """The tools must take no arguments, so that calling them succeeds."""
    catalog, cases = load_suite(suite)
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
