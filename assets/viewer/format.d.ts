// The data that src/present/viewer writes. Each blob is zlib in base64, in an element with the id `data/<name>`.

/** The blob `index`. */
interface Index {
  /** The first is the one to open with. */
  reels: { id: string; name: string }[];
  /** The pickers to open with. */
  pickers: string[];
  leftOut: string | null;
}

/**
 * The blob `<reel>/sheet`. Beside it stand `<reel>/looks`, `<reel>/trees`, `<reel>/patch/<frame>` and
 * `<reel>/key/<frame>`, for a picker of the whole process `<reel>/<picker>/<event of a read>`, and if a highlight
 * lights memory `<reel>/lit/<event of a read>`.
 */
interface Sheet {
  title: string;
  subtitle: string;
  notes: string[];
  verdict: Sentence[];
  highlights: Highlight[];
  /** The sets of highlights that light a look together. The first is empty. */
  litSets: number[][];
  /** Of the whole reel. */
  cycles: { first: number; last: number };
  /** Every event of the reel is a frame. */
  holdsAll: boolean;
  /** The reel's classes that no frame has, if some events are left out. */
  classesLeftOut: string[];
  /** Of a frame, in slots. */
  width: number;
  height: number;
  tileWidth: number;
  /** The addresses in a frame of the whole process, where they are known. */
  stretches: Stretch[];
  pickers: Picker[];
  frames: Frame[];
  pages: Page[];
  /** How many rows the table of looks has. */
  looks: number;
  /** What the table of looks refers to. The first is empty. */
  words: string[];
  timeline: Chronicle;
}

interface Sentence {
  tag: string;
  alarming: boolean;
  text: string;
  isCause: boolean;
  /** The name of its highlight. */
  light: string | null;
  /** Why a cause has none. */
  unlit: string | null;
  /** The reel that it speaks of, if it compares them. */
  reel: string | null;
}

/** An event of the reel, which the file may lack. */
interface NamedEvent {
  event: number;
  cycle: number;
  name: string;
}

/** What a Show lights. */
interface Highlight {
  /** `finding:<the number of its sentence>`, or `pages`. */
  name: string;
  label: string;
  /** What must be known to read it, or empty. */
  note: string;
  /** The event that shows it best. */
  at: NamedEvent;
  /** What it lights in a picture of slots. */
  slots: "objects" | "pages" | null;
  /** It lights pages in a picture of the whole process. */
  memory: boolean;
  /** The part of the ledger that it lies in. */
  part: number | null;
}

interface Picker {
  name: string;
  about: string;
  /** By ink. Ink 0 is the background, and entry n has ink n + 1. */
  palette: [number, number, number][];
  entries: string[];
  /** Of its frames. */
  width: number;
  height: number;
  bands: { top: number; label: string }[];
  /** It shows the latest read of the ledger, which may be older than the frame. */
  needsReads: boolean;
  /** A pixel is 4 KiB of the whole process, and not a slot. */
  paintsMemory: boolean;
}

/** Pages of 4 KiB that follow each other both in memory and in the frame. */
interface Stretch {
  address: string;
  pages: number;
  /** The index of the first one's pixel. */
  pixel: number;
}

interface Frame {
  /** Its place among all the reel's events. */
  event: number;
  cycle: number;
  kind: string;
  name: string;
  headline: string;
  meaning: string;
  figures: string;
  marker: string;
  /** The event at which the ledger was last read, if it has been. */
  read: { event: number; name: string } | null;
  /** How many looks there are up to and with this frame. They are numbered as they first appear. */
  looks: number;
  /** The bytes of its patch and of its key, unpacked. */
  cost: { patch: number; key: number | null };
}

interface Page {
  address: string;
  slotSize: number;
  slots: number;
  /** Its tile. */
  x: number;
  y: number;
  height: number;
  /** The first and the last frame that have it. */
  from: number;
  to: number;
  /** The highlights that count it as nearly empty. */
  lights?: number[];
}

/** The events from the file's first frame to its last. */
interface Chronicle {
  first: number;
  events: number;
  /** How many events make one of a curve's peaks. */
  stride: number;
  /** The curves of a lane share a scale, and the first lies behind. */
  lanes: Curve[][];
  /** The parts are stacked from the first up. The reads are those that a frame shows or the lane can. */
  ledger: { parts: { name: string; colour: [number, number, number] }[]; reads: LedgerRead[] };
  majors: number[];
  compactions: NamedEvent[];
  /** The markings of the cycles whose pauses stand out, the longest first. */
  pauses: NamedEvent[];
  markers: { event: number; text: string }[];
  gaps: { event: number; text: string }[];
}

interface Curve {
  name: string;
  /** The name of a colour of the style sheet. */
  colour: string;
  peaks: number[];
  /** One for each frame. */
  readings: string[];
}

interface LedgerRead {
  event: number;
  /** For each part; null where it is unknown. */
  bytes: (number | null)[];
}

/** The blob `<reel>/trees`. `lacking` says why there is no tree, and how to get one. */
type Trees = Record<"holders" | "flame", { trees: Tree[]; lacking: string }>;

/** 1 for a frame of the application, 2 for what a stack made, and else 0. */
type Mark = 0 | 1 | 2;

interface Tree {
  name: string;
  about: string;
  words: string[];
  /** Each after its parent, which is `above` places before it, and after its larger siblings. The first is the root. */
  nodes: [above: number, word: number, mark: Mark, bytes: number, own: number, objects: number][];
  causes: { node: number; sentence: number }[];
}
