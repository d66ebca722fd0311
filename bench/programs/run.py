"""Print "who program n ms checksum first" for each program in FOLDER/programs.py, as run.R."""

import argparse
import statistics
import sys
import time
from importlib import import_module

import common
from common import Program, State, np


def measure(program: Program, who: str, n: int) -> str:
    xp, steps, step = common.xp, program.count(n), getattr(program, "step", None)
    repeats = 1 if step else steps
    if who == "jax" and step:
        # Donation spares JAX a copy of each array that a step only passes on.
        step = import_module("jax").jit(step, donate_argnums=0)
    to_host = xp.asnumpy if who == "cupy" else np.asarray

    first: list[float] = []

    def loop(state: State) -> State:
        assert step
        left = steps - (not first)
        if not first:
            start = time.perf_counter()
            state = step(state)
            first.append(time.perf_counter() - start)
        for _ in range(left):
            state = step(state)
        return state

    made = {name: np.ascontiguousarray(x) for name, x in program.make(n).items()}
    seconds = []
    for _ in range(4):
        inputs = {name: xp.array(x) for name, x in made.items()}  # a step may overwrite these
        if who == "jax":
            import_module("jax").block_until_ready(inputs)
        elif who == "cupy":
            xp.cuda.Device().synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            results = [to_host(x) for x in program.run(inputs, loop)]
        seconds.append(time.perf_counter() - start)
        del inputs
    times = f"{1000 * statistics.median(seconds[1:]):.2f} {common.checksum(results):.12f}"
    return f"{times} {1000 * first[0]:.1f}" if first else f"{times} NA"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("who", choices=common.LIBRARIES)
    parser.add_argument("n", type=float)
    parser.add_argument("program", nargs="*")
    args = parser.parse_args()
    if args.who == "jax":
        import_module("jax").config.update("jax_enable_x64", True)
    common.use(args.who)
    sys.path.insert(0, args.folder)
    programs = import_module("programs").programs
    for name in args.program or programs:
        try:
            outcome = measure(programs[name], args.who, int(args.n))
        except Exception as error:  # noqa: BLE001 (one failure must not end the set)
            outcome = "NA NA NA " + " ".join(repr(error).split())
        print(args.who, name, int(args.n), outcome, flush=True)


if __name__ == "__main__":
    main()
