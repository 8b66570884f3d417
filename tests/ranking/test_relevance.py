import pytest

import darwo

NEAR, FAR = [0.45, 0.5, 0.3, 0.4, 0.15, 0.1], [0.1, 0.5, 0.45, 0.3, 0.4, 0.2]


@pytest.mark.parametrize(
    ("last", "expected", "within"), [(0.15, (0.0249, 0.2389), 5e-5), (0.10, (0.021, 0.258), 1e-3)]
)
def test_the_papers_example_as_printed_and_as_its_results_imply(last, expected, within):
    p = [0.5, 0.45, 0.4, 0.3, 0.2, last]
    found = darwo.kl_divergence(p, NEAR), darwo.kl_divergence(p, FAR)
    assert found == pytest.approx(expected, abs=within)


def test_zeros_in_p_count_nothing():
    assert darwo.kl_divergence([0.2, 0], [0.4, 0]) == darwo.kl_divergence([0, 0], [0, 0]) == 0


@pytest.mark.parametrize("q", [[0.1], [0.1, -1], [0.1, float("nan")]])
def test_bad_lists_are_refused(q):
    with pytest.raises(ValueError, match="p and q"):
        darwo.kl_divergence([0.1, 0.2], q)
