// Who holds what, worked out from a distribution's factors (see distribution.py).
// Each factor adds its digit, times a weight, to one tile dimension and to the thread or the register.

import { digits, product, range } from "./numbers.js";

export function ownership({ shape, factors, ps, ys, vector }) {
  const pLengths = ps.map((p) => p.length);
  const along = shape.map((_, k) => factors.filter((f) => f.x === k).sort((a, b) => b.stride - a.stride));
  const copied = factors.filter((f) => f.x === null && f.thread);
  const digit = (f, thread, register) =>
    f.thread || f.register ? Math.floor(f.thread ? thread / f.thread : register / f.register) % f.length : 0;
  const known = shape.map(() => new Map());

  function share(k, x) {
    const found = known[k].get(x);
    if (found !== undefined) return found;
    let [thread, register, rest] = [0, 0, x];
    for (const f of along[k]) {
      const value = Math.min(Math.floor(rest / f.stride), f.length - 1);
      thread += value * f.thread;
      register += value * f.register;
      rest -= value * f.stride;
    }
    known[k].set(x, rest || x < 0 ? null : { thread, register });
    return known[k].get(x);
  }

  const wide = vector === null ? 1 : ys[vector];
  const below = vector === null ? 1 : product(ys.slice(vector + 1));
  const self = {
    threads: product(pLengths),
    registers: product(ys),
    vectors: product(ys) / wide,
    lanes: pLengths.at(-1) ?? 1,
    copies: product(copied.map((f) => f.length)),
    digit,
    p: (thread) => digits(thread, pLengths),
    y: (register) => digits(register, ys),
    vectorOf: (register) => Math.floor(register / (below * wide)) * below + (register % below),
    element: (thread, register) =>
      along.map((fs) => fs.reduce((x, f) => x + digit(f, thread, register) * f.stride, 0)),
    // The lowest thread and register that hold an element, or null.
    holder(index) {
      let thread = 0,
        register = 0;
      for (let k = 0; k < index.length; k++) {
        const part = share(k, index[k]);
        if (!part) return null;
        thread += part.thread;
        register += part.register;
      }
      return { thread, register };
    },
    // The lowest of the threads that hold the same elements as this one, and all of them.
    first: (thread) => copied.reduce((t, f) => t - digit(f, thread, 0) * f.thread, thread),
    twins: (thread) =>
      copied
        .reduce(
          (all, f) => all.flatMap((t) => range(f.length).map((d) => t + d * f.thread)),
          [self.first(thread)],
        )
        .sort((a, b) => a - b),
    describe: (thread) => self.p(thread).map((value, k) => [ps[k].name, value]),
  };
  return self;
}
