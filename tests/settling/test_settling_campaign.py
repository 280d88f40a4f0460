"""Random networks to settle, every claim checked in PyTorch. IBFAST_CAMPAIGN asks for all."""

import collections
import dataclasses
import os
import time

import campaign_settling as campaign
import pytest

import ibfast as ib

pytest.importorskip("torch")

# The method was tuned on the first seeds, so the whole campaign takes others.
SEEDS = range(1000, 1200) if os.environ.get("IBFAST_CAMPAIGN") else range(9)


def test_no_false_claim_and_most_settle():
    families, false, start = collections.defaultdict(collections.Counter), [], time.process_time()
    for seed in SEEDS:
        try:
            family, result = campaign.outcome(seed)
        except AssertionError:
            false.append(seed)
        else:
            families[family][result] += 1
    print(f"\nsettling: {len(SEEDS)} problems, {len(false)} false claims", end="")
    print(f", {time.process_time() - start:.0f} CPU seconds")
    for family, seen in sorted(families.items()):
        print(f"  {family}: {seen.total()} problems, {dict(seen)}")
    assert not false, "false claims from campaign_settling.outcome at these seeds"
    assert sum(families.values(), collections.Counter())["settled"] >= 0.9 * len(SEEDS)


@pytest.mark.parametrize("seed", [0, 1, 6])
def test_the_campaign_sees_a_wrong_answer(seed, monkeypatch):
    right, honest = ib.settle, ib.weight_stationarity

    def wrong(net, X, y, **options):
        return right(net, X, y, tol=1e-3, **options)

    def lying(*arguments, **options):
        return dataclasses.replace(honest(*arguments, **options), residual=0.0)

    monkeypatch.setattr(ib, "settle", wrong)
    monkeypatch.setattr(ib, "weight_stationarity", lying)
    with pytest.raises(AssertionError):
        campaign.outcome(seed)
