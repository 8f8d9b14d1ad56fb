import pytest


def test_rain(student):
    assert student.get("rain") == {"January": 80, "February": 40, "March": 60, "April": 20}


def test_mean(student):
    assert student.get("mean") == pytest.approx(50)


@pytest.mark.hidden
def test_driest(student):
    assert student.call("driest", {"May": 5, "June": 3, "July": 9}) == "June"
