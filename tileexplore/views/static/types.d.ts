// Types that the modules' JSDoc shares. Only `make lint` reads this file.

/** Plain data from Python, whose form the module that builds it describes. */
// biome-ignore lint/suspicious/noExplicitAny: Python's tests check this form, and a copy of it here would drift
type Data = any;

/** How a view reaches Python; see view.py. */
type Host = {
  live: boolean;
  /** Only if `live`. A slow answer is marked as pending, unless `quiet`. See `View._signal` for `urgent`. */
  ask(message: Data, how?: { quiet?: boolean; urgent?: boolean }): Promise<Data>;
  listen(callback: (message: Data) => void): void;
  /** In a notebook: the reader's choices, which `keep` adds to. They outlast a redraw, and are saved. */
  kept?: Data;
  keep?(choices: Data): void;
  /** What the notebook has to say of the view, which goes above it. */
  status?: HTMLElement;
};

/** The browser's end of a wire; see notebook/wire.py. */
type Line = {
  /** The view's latest data, as JSON. */
  copy?: string;
  listeners: Set<(message: Data) => void>;
  ask(question: Data, how: { urgent?: boolean; onStart?(): void }): Promise<Data>;
};

interface Window {
  tileexploreLines?: Map<string, Line>;
  tileexplorePlaces: WeakMap<Element, (copy: Data) => undefined>;
}

/** What bundle.py defines ahead of wire.js. */
declare function follow(el: HTMLElement, data: Data, name: string): unknown;

/** The element that `h` makes of a selector such as "input.te-wide". */
type ElementOf<Selector> = Selector extends `${infer Tag}.${string}`
  ? ElementOf<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;

/** An optional value, or what `condition && value` leaves in its place. */
type Maybe<T> = T | false | null | undefined;

/** [r, g, b]. */
type Color = number[];
type Theme = ReturnType<typeof import("./colors.js").theme>;

/** A cell's [row, column]. */
type At = number[];

/** How one cell of a grid looks. */
type Cell = {
  fill?: Color;
  /** Lines of label. */
  text?: Maybe<string[]>;
  /** Stripes across it. */
  hatch?: Maybe<boolean>;
  /** A dark corner mark. */
  corner?: Maybe<boolean>;
  /** A quiet label. */
  faint?: Maybe<boolean>;
  /** Neighbours of one group are drawn as one block. */
  group?: number | string;
  /** A label for that block, used where the cells are too small for their own. */
  block?: Maybe<string>;
};

/** What an overlay draws with. Positions are in cells. */
type Pen = {
  ctx: CanvasRenderingContext2D;
  theme: Theme;
  /** Of a cell, in pixels. */
  width: number;
  height: number;
  /** Each box is [row, column], or that and how far it reaches down and across. */
  boxes(boxes: number[][], color?: Color, thickness?: number): void;
  /** The border of a set of cells. */
  outline(cells: At[], thickness?: number, color?: Color): void;
  /** One cell, marked so that it can be found however small it is. */
  spot(cell: At): void;
  /** Dims all but these cells. */
  veil(cells: At[]): void;
};

type GridOptions = {
  name: string;
  rows: number;
  cols: number;
  /** It may leave out its labels unless `labelled`, which saves time on large grids. */
  cell(row: number, col: number, theme: Theme, labelled: boolean): Maybe<Cell>;
  /** The longest label's size, so that cells can be made to fit it. */
  chars?: number;
  lines?: number;
  rowLabel?(row: number): string;
  colLabel?(col: number): string;
  rowTitle?: Maybe<string>;
  colTitle?: Maybe<string>;
  maxHeight?: number;
  /** [width, height]. */
  cellSize?: number[];
  overlay?(pen: Pen): void;
  onHover?(at: At | null): void;
  onPick?(at: At | null): void;
  onDrag?(at: At): void;
};

type Grid = ReturnType<typeof import("./grid.js").grid>;

/** What a picture calls when the reader picks or points at something, or at nothing. */
type PictureEvents = {
  onSelect?(at: Data): void;
  onHover?(at: Data): void;
  /** The reader's choices. A later picture that is given the same object starts from them, where it can. */
  memory?: Data;
};
