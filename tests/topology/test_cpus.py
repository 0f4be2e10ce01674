import pytest

from scheduler.topology.cores import take_cpus
from scheduler.topology.cpu_lists import format_cpu_list, listed_cpus, parse_cpu_list

CORES = [(0, 4), (1, 5), (2, 6), (3, 7)]


def test_a_list_is_written_in_its_shortest_form():
    assert format_cpu_list(parse_cpu_list("16, 3,0-2,2-7\n")) == "0-7,16"


def test_blank_text_is_no_cpus():
    assert parse_cpu_list("\n") == frozenset()


def test_a_cpu_that_is_pinned_twice_is_listed_twice():
    assert format_cpu_list([0, 0, 1, 1, 2]) == "0-2,0-1"
    assert listed_cpus("0-2,0-1") == (0, 0, 1, 1, 2)


@pytest.mark.parametrize("text", ["3-1", "a", "1,,2", "-1", "0-999999999", "1-2-3", "\u0663", "0-8000," * 9 + "0"])
def test_a_malformed_list_is_refused(text):
    with pytest.raises(ValueError, match=r"range|above|more than"):
        parse_cpu_list(text)


def test_whole_cores_go_before_lower_threads_of_broken_ones():
    assert take_cpus({0, 1, 2, 3, 6, 7}, 4, CORES) == {2, 6, 3, 7}


def test_an_odd_cpu_comes_from_a_core_that_is_broken_already():
    assert take_cpus({0, 4, 1, 5, 3}, 3, CORES) == {0, 4, 3}


def test_without_siblings_the_lowest_are_taken():
    assert take_cpus({9, 3, 4, 1}, 3) == {1, 3, 4}


def test_more_than_are_free_cannot_be_taken():
    with pytest.raises(ValueError, match="2 are free"):
        take_cpus({0, 4}, 3, CORES)
