/** A part of a backup that has been loaded beside the live data, which it has not touched. */
export interface Staged {
  /** Puts it in place, keeping what was there. The app is stopped by then. */
  swap(): Promise<void>;
  /** Undoes a swap, whether that finished or not. */
  swapBack(): Promise<void>;
}
