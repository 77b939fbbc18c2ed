import numpy as np
import pytest

from cml_robot.errors import InputError
from cml_robot.util.arrays import fingerprint, finite_array, positive


def test_result_is_a_read_only_copy():
    given = np.ones((2, 3))
    array = finite_array(given, (None, 3), "points")
    given[0] = 5
    assert (array == 1).all() and not array.flags.writeable


@pytest.mark.parametrize(
    "values", [[1, 2], [[1, 2, 3]], [1, None, 3], [1, np.inf, 3], "abc", [1, [2], 3], {}, [10**400, 0, 0]]
)
def test_bad_numbers_name_the_field(values):
    with pytest.raises(InputError, match="goal"):
        finite_array(values, (3,), "goal")


@pytest.mark.parametrize("value", [0, -1, True, np.nan, None, [1]])
def test_positive_refuses(value):
    with pytest.raises(InputError, match="radius"):
        positive(value, "radius")


def test_fingerprint_sees_boundaries_and_last_bits():
    assert fingerprint("ab", "c") != fingerprint("a", "bc")
    assert fingerprint(np.array([1.0])) != fingerprint(np.nextafter([1.0], 2))
    assert fingerprint(np.array([1])) == fingerprint(np.array([1.0]))
