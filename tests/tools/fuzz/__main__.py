import argparse
import collections

import jax

from tests.tools.fuzz.judge import judge
from tests.tools.fuzz.programs import program, text

parser = argparse.ArgumentParser(description="Judge the formulas of drawn programs.")
parser.add_argument("start", type=int, help="the first seed")
parser.add_argument("stop", type=int, help="the seed after the last")
args = parser.parse_args()

outcomes = collections.Counter()
for seed in range(args.start, args.stop):
    source = text(seed)
    try:
        outcomes[judge(program(source))] += 1
    except Exception as error:
        outcomes["FAILED"] += 1
        print(f"{seed}: {source}\n    {error!r:.300}", flush=True)
    if seed % 500 == 499:
        jax.clear_caches()  # Compiled programs would fill the memory.
for outcome, count in outcomes.most_common():
    print(f"{count:6} {outcome}")
raise SystemExit(outcomes["FAILED"] > 0)
