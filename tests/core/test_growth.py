import math

import pytest

from dicomnode.core.change import ChangeError, ErrorModel, compare
from dicomnode.core.growth import doubling_time


def test_the_doubling_time_and_its_interval_follow_from_the_ratio():
    time = doubling_time(compare(1000, 1800, ErrorModel()), 90)
    expected = [90 * math.log(2) / math.log(ratio) for ratio in (1.8, 2.7981, 1.1579)]
    assert [time.days, time.low_days, time.high_days] == pytest.approx(expected, rel=5e-4)


def test_an_unbounded_ratio_allows_any_speed():
    assert doubling_time(compare(34, 905, ErrorModel(sd_mm3=30)), 90).low_days == 0


@pytest.mark.parametrize(("later", "days"), [(1500, 90), (1000, 90), (300, 90), (3000, 0)])
def test_there_is_none_without_real_growth_or_without_time(later, days):
    assert doubling_time(compare(1000, later, ErrorModel()), days) is None


@pytest.mark.parametrize("days", [-1, math.nan, math.inf])
def test_an_impossible_time_is_refused(days):
    with pytest.raises(ChangeError, match="time between the scans"):
        doubling_time(compare(1000, 3000, ErrorModel()), days)
