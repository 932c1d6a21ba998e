from gaussianfusion.experiments.ranger_ablation import VARIANTS, ablate


def test_each_variant_is_trained_and_gets_a_row_of_its_own():
    rows = [line.strip("|% ").split(" | ") for line in ablate(1, 10, 1).splitlines()[2:]]
    assert [row[0] for row in rows] == list(VARIANTS)
    shares = [float(row[2]) for row in rows]
    assert all(10 < share < 100 for share in shares) and len(set(shares)) > 1
