"""Train short rangers with a part left out, and print how well each one ranges."""

import argparse

from gaussianfusion.cli import options

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harbours", type=options.count, default=50, help="default: 50")
    parser.add_argument("--steps", type=options.count, default=1500, help="default: 1500")
    parser.add_argument("--seeds", type=options.count, default=3, help="default: 3")
    args = parser.parse_args()

    from gaussianfusion.experiments.ranger_ablation import ablate

    print(ablate(args.harbours, args.steps, args.seeds))
