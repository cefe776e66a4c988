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
 * The blob `<reel>/sheet`. Beside it stand `<reel>/looks`, `<reel>/patch/<frame>` and `<reel>/key/<frame>`, and for a
 * picker of the whole process `<reel>/<picker>/<event of a read>`.
 */
interface Sheet {
  title: string;
  subtitle: string;
  notes: string[];
  verdict: Sentence[];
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
  light: { event: number; target: "objects" | "pages" | "moved"; label: string } | null;
  /** The reel that it speaks of, if it compares them. */
  reel: string | null;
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
  headline: string;
  meaning: string;
  figures: string;
  marker: string;
  /** The event at which the ledger was last read, if it has been. */
  read: { event: number; name: string } | null;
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
  /** The verdict counts it as nearly empty. */
  sparse?: boolean;
}

interface Chronicle {
  events: number;
  /** How many events make one of a curve's peaks. */
  stride: number;
  /** Each curve has a reading for each frame. */
  lanes: { name: string; peaks: number[]; readings: string[] }[][];
  majors: number[];
  compactions: number[];
  markers: { event: number; text: string }[];
  gaps: { event: number; text: string }[];
}
