"""The cross-validated figures of docs/results.md: crossval with several seeds, and the spread between them.

python -m benchmarks.crossval CORPUS --config robust.yaml --out DIR/seed [--data.per_site 20] [--seeds 5]
"""

import argparse

from lightning_unreliable import cross_validate
from lightning_unreliable.analysis import difference_over_seeds, over_seeds
from lightning_unreliable.report.tables import value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--config", action="append", required=True)
    parser.add_argument("--out", required=True, help="each seed's folder is this, followed by the seed")
    parser.add_argument(
        "--data.per_site", dest="per_site", type=int, help="cut the corpus to so many articles a site"
    )
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()

    found = []
    for seed in range(args.seeds):
        options = {"seed_everything": seed, "data.per_site": args.per_site, "wandb.mode": "disabled"}
        result = cross_validate(args.corpus, args.config, options, out=f"{args.out}{seed}", final_fit=False)
        assert result.comparison
        found.append(result.comparison)
    unseen = {
        name: {seed: own.scored[name].tally for seed, own in enumerate(found)} for name in found[0].systems
    }
    for name, tallies in unseen.items():
        seen = {seed: own.seen[name].tally for seed, own in enumerate(found)}
        print(f"{name}, on seen sites: {value(over_seeds(seen, 'balanced_accuracy'))}")
        for metric in ("balanced_accuracy", "site_mean_accuracy", "site_accuracy"):
            print(f"{name}, {metric}: {value(over_seeds(tallies, metric))}")
    model, baseline = unseen.values()
    print(
        f"difference: {value(difference_over_seeds(model, baseline, 'balanced_accuracy'), difference=True)}"
    )


if __name__ == "__main__":
    main()
