"""From a normal to a skew-normal: the geodesic midpoint beside the linear one."""

import argparse
from pathlib import Path

import raobust as rb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path(), help="folder for the figure")
out = parser.parse_args().out

path = rb.geodesic("Normal(0, 1)", "SkewNormal(alpha=5)")
print(f"distance: {path.length:.5f}")
print(f"start to midpoint: {rb.distance(path.start, path.at(0.5)):.5f}")

out.mkdir(parents=True, exist_ok=True)
path.plot(0.5, linear=True).figure.savefig(out / "skew_normal_geodesic.png", dpi=100)
