"""Random problems, every claim checked exactly. IBFAST_CAMPAIGN sets how many."""

import collections
import dataclasses
import os

import campaign
import pytest

import ibfast as ib

COUNT = int(os.environ.get("IBFAST_CAMPAIGN") or 200)


def test_no_false_claim_and_few_stalls():
    counts = collections.Counter()
    for seed in range(COUNT):
        try:
            convex, outcome = campaign.outcome(seed)
        except Exception as error:
            error.add_note(f"campaign.outcome({seed})")
            raise
        counts["convex" if convex else "not convex", outcome] += 1
    print(*(f"\n{kind}, {outcome}: {count}" for (kind, outcome), count in sorted(counts.items())))
    convex = sum(count for (kind, _), count in counts.items() if kind == "convex")
    assert counts["convex", "stalled"] <= convex / 100
    assert counts["convex", "refused"] > 0


@pytest.mark.parametrize("factor", [0.999, 1.001])
@pytest.mark.parametrize("name", ["max_margin", "interpolate"])
def test_the_campaign_sees_a_wrong_answer(monkeypatch, name, factor):
    X, y = ib.datasets.make_separable(8, 12)
    y, right = (y + 1) // 2, getattr(ib, name)

    def wrong(*arguments, **options):
        found = right(*arguments, **options)
        changes = {"predictor": factor * found.predictor, "value": factor * found.value}
        return dataclasses.replace(found, **changes)

    monkeypatch.setattr(ib, name, wrong)
    check = campaign.check_margin if name == "max_margin" else campaign.check_fit
    with pytest.raises(AssertionError):
        check(X, y, ib.Lp(1), True)
