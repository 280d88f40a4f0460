"""Random problems, every claim checked exactly. IBFAST_CAMPAIGN sets how many."""

import collections
import dataclasses
import functools
import os
import time

import campaign
import campaign_matrices
import campaign_networks
import campaign_overlap
import pytest

import ibfast as ib

COUNT = int(os.environ.get("IBFAST_CAMPAIGN") or 200)

DRAWS = {
    "linear": (campaign.outcome, COUNT),
    "networks": (campaign_networks.outcome, COUNT // 10),
    "paths": (campaign.loose_path_outcome, COUNT // 5),
    "low rank": (campaign_matrices.low_rank_outcome, COUNT // 10),
    "completion": (campaign_matrices.completion_outcome, COUNT // 10),
    "paths in any ball": (campaign_overlap.path_outcome, COUNT // 10),
    "paths of several classes": (campaign_overlap.classes_path_outcome, COUNT // 10),
    "rays": (campaign_overlap.ray_outcome, COUNT // 4),
    "decay": (campaign_overlap.decay_outcome, COUNT // 4),
    "flows along rays": (functools.partial(campaign_overlap.ray_outcome, flows=True), COUNT // 20),
    "flows with decay": (
        functools.partial(campaign_overlap.decay_outcome, flows=True),
        COUNT // 20,
    ),
}
MOST_SHORTFALLS = {"norms": 0.01, "p < 1": 0.25, "paths that do not bind": 0.01}
MOST_SHORTFALLS |= {"rays": 0.01, "decay": 0.01}


@pytest.mark.parametrize("name", DRAWS)
def test_no_false_claim_and_few_shortfalls(name):
    (outcome, count), start = DRAWS[name], time.process_time()
    families, false = collections.defaultdict(collections.Counter), []
    for seed in range(count):
        try:
            family, result = outcome(seed)
        except AssertionError:
            false.append(seed)
        except Exception as error:
            error.add_note(f"{outcome.__module__}.{outcome.__name__}({seed})")
            raise
        else:
            families[family][result] += 1
    print(f"\n{name}: {count} problems, {len(false)} false claims", end="")
    print(f", {time.process_time() - start:.0f} CPU seconds")
    for family, seen in sorted(families.items()):
        print(
            f"  {family}: {seen.total()} problems, {seen['solved']} converged, {seen['refused']} "
            f"rightly refused, {seen['stalled'] + seen['infeasible']} honest shortfalls "
            f"({seen['infeasible']} of them miss their constraints)"
        )
    assert not false, f"false claims from {outcome.__module__}.{outcome.__name__} at these seeds"
    for family, seen in families.items():
        allowed = MOST_SHORTFALLS.get(family, 0.15) * seen.total()
        assert seen["stalled"] + seen["infeasible"] <= allowed
    assert name != "linear" or families["norms"]["refused"] > 0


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
