// Types that the explorer's JSDoc shares. Only `make lint` reads this file.

/** One configuration, as named parts (see report.py). A part may be { error } or { absent, error }. */
type KernelReport = {
  key: string;
  has(name: string): boolean;
  get(name: string): Promise<Data>;
  /** Parts of these kinds are asked for again, as Python makes them again after a measurement. */
  forget(...kinds: string[]): void;
};

/** What the reader has picked, which every tab follows. */
type Picked = {
  /** A source line; see places.py. */
  place?: string;
  finding?: number | string;
  tile?: string | null;
  access?: number | string | null;
  /** An index, and the shape that it indexes. */
  element?: number[];
  shape?: number[];
  thread?: number | null;
  bank?: number | null;
};

/** What a tab sees of the explorer. */
type App = {
  live: boolean;
  report: KernelReport;
  /** The report's "summary" part. */
  summary: Data;
  /** ptxas's answer. It never resolves if the controls move on first. */
  machine: Promise<Data>;
  pinned: KernelReport | null;
  selection: Picked;
  select(selection: Picked): void;
  openListing(stage: string): void;
  /** Draws the verdict again, after a measurement. */
  showVerdict(): void;
  /** Whether the controls can move to these labels. A saved page holds only some configurations. */
  canSet(labels: Record<string, string>): boolean;
  set(changes: Data, labels: Record<string, string>): void;
  canSwitch(option: string, on: boolean): boolean;
  switch(option: string, on: boolean): void;
};

/** Draws a tab, and gives the function that follows the selection. `memory` outlives moves of the controls. */
type Tab = (root: HTMLElement, app: App, memory: Data) => () => void;

/** A line of a listing. The margin is by default its source line. */
type Row = { text: string; places: string[]; margin?: unknown; kind?: string };

type Listing = ReturnType<typeof import("./parts/code.js").code>;

/** A table's column: its heading, an item's content, and "number" or another class. */
type Column = [heading: unknown, content: (item: Data) => unknown, kind?: string];
