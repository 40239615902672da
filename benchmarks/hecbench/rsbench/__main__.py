"""RSBench: windowed-multipole neutron cross-section lookups (Tramm, Siegel, Forget, Josey, EASC 2014).

Only the event method exists. Two oddities are kept because RSBench's checksums depend on them: a window's
last pole is left out, and one phase shift has the opposite sign to the textbook's.

The reference must find the same largest cross section in every lookup, to 1e-6, and past 2·10⁷ poles takes
evenly spaced lookups. A run of all 10,200,000 lookups must also give the published checksum.
"""

import argparse
import math

import numpy as np
import reference
from kernels import lookup
from nuclides import ANGULAR_MOMENTA, NUCLIDES, THRESHOLDS, Library, invent

import kernelfold as kf

BLOCK = 256
LOOKUPS, POLES, WINDOWS = 10_200_000, 1000, 100

#: RSBench's own checksums, for the defaults above with Doppler broadening.
PUBLISHED = {"small": 880018, "large": 358389}

#: The reference evaluates about this many poles; past that it takes evenly spaced lookups, not all.
REFERENCE_POLES = 20_000_000


def expected_visits(library: Library) -> tuple[float, float]:
    """How many nuclides and how many poles a lookup evaluates, on average."""
    chances = np.roll(np.diff(THRESHOLDS, prepend=0, append=1), 1)
    real = np.arange(library.window_poles.shape[1]) < library.window_counts[:, np.newaxis]
    poles = np.diff(library.window_poles)[..., 0].clip(0).mean(axis=1, where=real)
    lists = (members[:count] for members, count in zip(library.members, library.member_counts, strict=True))
    return float(chances @ library.member_counts), float(chances @ [poles[found].sum() for found in lists])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="rsbench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("-s", dest="size", choices=NUCLIDES, default="large", help="68 nuclides, or 355 (the default)")
    add("-m", dest="method", choices=["event"], default="event", help="a thread for each lookup")
    add("-l", dest="lookups", type=int, default=LOOKUPS, help="default %(default)s")
    add("-d", dest="doppler", action="store_false", help="turn Doppler broadening off")
    add("-P", dest="poles", type=int, default=POLES, help="mean poles of a nuclide (default %(default)s)")
    add("-W", dest="windows", type=int, default=WINDOWS, help="mean windows of one (default %(default)s)")
    args = parser.parse_args()
    if min(args.lookups, args.poles, args.windows) < 1:
        parser.error("-l, -P and -W must each be at least 1")
    return args


def main() -> None:
    args = parse()
    library, n = invent(NUCLIDES[args.size], args.poles, args.windows), args.lookups
    tables = [kf.to_device(table.ravel()) for table in vars(library).values()]
    widths = (table.shape[1] for table in (library.backgrounds, library.poles, library.members))
    scores, peaks = kf.device_array(n, np.int32), kf.device_array(n, np.float64)
    lookup[math.ceil(n / BLOCK), BLOCK](scores, peaks, *tables, n, args.doppler, ANGULAR_MOMENTA, *widths)
    scores, peaks = scores.copy_to_host(), peaks.copy_to_host()

    # Only about one pole in 200 is near enough for the series, so each counts as the asymptotic form.
    nuclides, poles = expected_visits(library)
    flops = n * (50 * nuclides + (64 if args.doppler else 34) * poles)
    kf.work(lookup, flops=round(flops), bytes=12 * n + sum(table.nbytes for table in vars(library).values()))

    checksum = int(scores.sum(dtype=np.int64)) % 999983
    kf.check("checksum", checksum, rtol=0)
    kf.check("sum of ln(1 + |peak|)", float(np.log1p(np.abs(peaks)).sum()))  # peaks span 30 decades
    if kf.verifying():
        every = math.ceil(n * (nuclides + poles) / REFERENCE_POLES)
        expected = reference.cross_sections(library, n, every, args.doppler)
        if every > 1:
            kf.note(f"the reference covers {len(expected)} of {n} lookups")
        kf.verify("scores", scores[::every], expected.argmax(axis=1) + 1, rtol=0, atol=0)
        scale = np.abs(expected).max(axis=1)
        kf.verify("peaks", peaks[::every] / scale, expected.max(axis=1) / scale, rtol=0, atol=1e-6)
        if (n, args.poles, args.windows, args.doppler) == (LOOKUPS, POLES, WINDOWS, True):
            kf.verify("checksum", checksum, PUBLISHED[args.size], rtol=0, atol=0)


if __name__ == "__main__":
    main()
